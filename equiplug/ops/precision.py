"""Reads and sets cuDNN's TF32 switch, through whichever of its two interfaces torch has.

``cudnn.allow_tf32`` raises once anyone has set the newer ``cudnn.conv.fp32_precision``, whereas the
newer setting always reflects the older one.
"""

import functools
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import torch
from torch.backends import cuda, cudnn


@functools.cache
def _switch() -> tuple[Any, str, Any, Any]:
    """Returns the switch's owner and name, and its values for on and for off."""
    if hasattr(cudnn, "conv"):
        return cudnn.conv, "fp32_precision", "tf32", "ieee"
    return cudnn, "allow_tf32", True, False


def convolutions_use_tf32() -> bool:
    owner, name, on, _ = _switch()
    return getattr(owner, name) == on


def convolutions_round(dtype: torch.dtype) -> bool:
    """Whether a GPU's convolutions round their factors to less than float32."""
    return convolutions_use_tf32() if dtype == torch.float32 else dtype != torch.float64


def products_use_tf32() -> bool:
    if hasattr(cudnn, "conv"):
        return cuda.matmul.fp32_precision == "tf32"
    return cuda.matmul.allow_tf32


@contextmanager
def without_tf32() -> Iterator[None]:
    """Makes convolutions on a GPU compute float32 in full."""
    owner, name, _, off = _switch()
    before = getattr(owner, name)
    setattr(owner, name, off)
    try:
        yield
    finally:
        setattr(owner, name, before)
