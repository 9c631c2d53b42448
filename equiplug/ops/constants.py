"""Fixed tables, which are built once in float64 and cast where they are used.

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

from .torch_internals import constant_result, is_compiling, outside_tracing, outside_transforms

T = TypeVar("T")


def table_dtype(dtype: torch.dtype) -> torch.dtype:
    """Returns the dtype that kernels compute in, which is float32 for half precision."""
    return torch.float64 if dtype == torch.float64 else torch.float32


def flush_to_zero(table: Tensor) -> Tensor:
    """Zeroes rounding errors such as cos(pi / 2), because the kernels skip only exact zeros."""
    return table.masked_fill(table.abs() < 1e-14, 0)


@contextmanager
def building_tables() -> Iterator[None]:
    """Leaves the caller's modes, because a cached table must serve later calls in any other.

    Builders use ``conj_physical``, since inside a dispatch mode torch ignores a lazy ``conj``.
    """
    with torch.inference_mode(False), torch.device("cpu"), outside_transforms(), outside_tracing():
        yield


def cached_property(method: Callable[[Any], T]) -> T:
    """Caches a property of a named tuple. Bases are those, so ``torch.compile`` can fold them."""
    return cast(T, property(functools.cache(method)))


def constant(build: Callable[..., Tensor], *args: Any, like: Tensor) -> Tensor:
    """Returns the cached ``build(*args)``, cast for kernels on ``like``. Do not modify it."""
    key = build, args, table_dtype(like.dtype), like.device
    return getattr(_pinned, _pin(*key)) if is_compiling() else _cached(*key)


#: Holds the tables of compiled graphs, which can read an attribute but cannot build a table.
_pinned = SimpleNamespace()


@constant_result
def _pin(*key: Any) -> str:
    table = _cached(*key)
    setattr(_pinned, name := f"table_{id(table)}", table)
    return name


@functools.lru_cache(maxsize=512)
def _cached(
    build: Callable[..., Tensor], args: tuple, dtype: torch.dtype, device: torch.device
) -> Tensor:
    with building_tables():
        return flush_to_zero(build(*args)).to(device, dtype).contiguous()
