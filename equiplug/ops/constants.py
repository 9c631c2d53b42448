"""Fixed tables: built once in float64, and cast where they are used.

They are not module buffers, because ``model.float().double()`` would round a buffer and cost
the symmetry nine digits.
"""

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor


def table_dtype(dtype: torch.dtype) -> torch.dtype:
    """Kernels compute on half-precision features in float32."""
    return torch.promote_types(dtype, torch.float32)


def as_table(table: Tensor, like: Tensor) -> Tensor:
    """``table`` as a kernel that works on ``like`` reads it."""
    return table.to(table_dtype(like.dtype)).contiguous()


def constant(build: Callable[..., Tensor], *args: Any, like: Tensor) -> Tensor:
    """The cached ``build(*args)``, ready for kernels that work on ``like``. Do not modify it."""
    return _cached(build, args, table_dtype(like.dtype), like.device)


@functools.lru_cache(maxsize=512)
def _cached(
    build: Callable[..., Tensor], args: tuple, dtype: torch.dtype, device: torch.device
) -> Tensor:
    # A table first built in inference mode must still serve in training.
    with torch.inference_mode(False):
        table = build(*args)
        # Kernels skip exact zeros, and cos(pi / 2) is not one.
        return table.masked_fill(table.abs() < 1e-14, 0).to(device, dtype).contiguous()
