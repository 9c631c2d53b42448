"""Fixed tables: built once in float64, and cast where they are used.

They are not module buffers, because ``model.float().double()`` would round a buffer and cost
the symmetry nine digits.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import SimpleNamespace
from typing import Any, TypeVar, cast

import torch
from torch import Tensor

from .torch_internals import is_compiling, outside_transforms

T = TypeVar("T")


def table_dtype(dtype: torch.dtype) -> torch.dtype:
    """Kernels compute on half-precision features in float32."""
    return torch.float64 if dtype == torch.float64 else torch.float32


def as_table(table: Tensor, like: Tensor) -> Tensor:
    """``table`` as a kernel that works on ``like`` reads it."""
    return table.to(table_dtype(like.dtype)).contiguous()


def without_dust(table: Tensor) -> Tensor:
    """Kernels skip exact zeros, and cos(pi / 2) is not one."""
    return table.masked_fill(table.abs() < 1e-14, 0)


@contextmanager
def building_tables() -> Iterator[None]:
    """Leaves the caller's modes, because a cached table must serve later calls in any other."""
    with torch.inference_mode(False), torch.device("cpu"), outside_transforms():
        yield


def remembered(method: Callable[[Any], T]) -> T:
    """A cached property of a basis. Bases are named tuples, which ``torch.compile`` can fold."""
    return cast(T, property(functools.cache(method)))


def constant(build: Callable[..., Tensor], *args: Any, like: Tensor) -> Tensor:
    """The cached ``build(*args)``, ready for kernels that work on ``like``. Do not modify it."""
    key = build, args, table_dtype(like.dtype), like.device
    return getattr(_pinned, _pin(*key)) if is_compiling() else _cached(*key)


#: The tables of compiled graphs, which can read an attribute but cannot build a table.
_pinned = SimpleNamespace()


def _pin(*key: Any) -> str:
    table = _cached(*key)
    setattr(_pinned, name := f"table_{id(table)}", table)
    return name


# What torch.compiler.assume_constant_result does, without its seconds of imports.
_pin._dynamo_marked_constant = True  # type: ignore[attr-defined]


@functools.lru_cache(maxsize=512)
def _cached(
    build: Callable[..., Tensor], args: tuple, dtype: torch.dtype, device: torch.device
) -> Tensor:
    with building_tables():
        return without_dust(build(*args)).to(device, dtype).contiguous()
