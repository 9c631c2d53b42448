"""A fixed linear map of windows, listed by its non-zero terms for the kernels.

A basis (F, G, k, k) maps each k x k window of a channel's G components to F features, the same
for all channels. Most of a basis is zero, and it often factors into stages that are sparser still.
"""

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from .constants import as_table, constant, table_dtype, without_dust
from .library import has_kernels, kernels

#: A tap's component, row and column share 31 bits (``Tap`` in csrc/transform.h).
MAX_VALUES, MAX_SIZE = 1 << 15, 1 << 8
#: Storing a stage's sum takes as long as this many of its terms.
_TERMS_IN_A_SUM = 1.5


class _Stages(NamedTuple):
    weights: list[Tensor]
    taps: list[Tensor]

    @staticmethod
    def of(terms: Sequence[Sequence[Tensor]]) -> "_Stages":
        return _Stages([weights for weights, _ in terms], [taps for _, taps in terms])


class Stencil(NamedTuple):
    """``basis`` alone serves the definitions. The kernels need the stages."""

    basis: Tensor
    stages: Any = None
    adjoint_stages: Any = None

    def analyse(self, x: Tensor, stride: int, features: Tensor) -> None:
        kernels().analyse(x, *self.stages, self.basis.shape, stride, features)

    def synthesise(self, features: Tensor, stride: int, total: Tensor) -> None:
        """Adds to ``total``."""
        kernels().synthesise(features, *self.adjoint_stages, self.basis.shape, stride, total)

    def transposed(self) -> "Stencil":
        """Of a 1x1 basis."""
        return Stencil(self.basis.transpose(0, 1), self.adjoint_stages, self.stages)


def stencil(build: Callable[..., Tensor | Sequence[Tensor]], *args: Any, like: Tensor) -> Stencil:
    """The cached stencil of ``build(*args)``, for features like ``like``.

    That is a basis, or its stages: a basis and then (F', F) matrices.
    """
    if not has_kernels(like):
        return Stencil(constant(_basis, build, *args, like=like))
    return _cached(build, args, table_dtype(like.dtype), like.device)


def stencil_of(basis: Tensor, like: Tensor) -> Stencil:
    """For a basis that may differ on the next call. It never waits for a GPU."""
    basis = as_table(basis, like)
    if not has_kernels(like):
        return Stencil(basis)
    return Stencil(basis, *(_Stages.of([_terms(table)]) for table in (basis, _adjoint(basis))))


def folded(basis: Tensor) -> list[Tensor]:
    """The stages of a basis whose rows are even or odd under both mirrors, if they are cheaper.

    The first adds and subtracts each tap's four mirror images, so a row needs one sum of the four.
    """
    _, components, size, _ = basis.shape
    near = torch.eye(size, dtype=basis.dtype)[: (size + 1) // 2]
    side = torch.cat([near + near.flip(1), (near - near.flip(1))[: size // 2]])
    side = side / torch.linalg.vector_norm(side, dim=1, keepdim=True)
    sums = functools.reduce(torch.kron, [torch.eye(components, dtype=basis.dtype), side, side])
    rest = without_dust(basis.flatten(1) @ sums.T)
    used = rest.any(dim=0)
    stages = [sums[used].view(-1, components, size, size), rest[:, used]]
    return min([basis], stages, key=_cost)


def _cost(stages: Sequence[Tensor]) -> float:
    return sum(int(without_dust(t).count_nonzero()) + _TERMS_IN_A_SUM * len(t) for t in stages)


def _tables(build: Callable, args: Sequence) -> list[Tensor]:
    built = build(*args)
    first, *later = [built] if isinstance(built, Tensor) else built
    return [without_dust(first), *(without_dust(matrix)[..., None, None] for matrix in later)]


def _product(tables: Sequence[Tensor]) -> Tensor:
    return functools.reduce(lambda basis, t: torch.tensordot(t.flatten(1), basis, dims=1), tables)


def _basis(build: Callable, *args: Any) -> Tensor:
    return _product(_tables(build, args))


@functools.lru_cache(maxsize=512)
def _cached(build: Callable, args: tuple, dtype: torch.dtype, device: torch.device) -> Stencil:
    def trimmed(table: Tensor) -> list[Tensor]:
        width = max(int(table.flatten(1).count_nonzero(dim=1).max()), 1)
        return [part[:, :width].contiguous().to(device) for part in _terms(table.to(dtype))]

    with torch.inference_mode(False), torch.device("cpu"):
        tables = _tables(build, args)
        stages = _Stages.of([trimmed(table) for table in tables])
        adjoint = _Stages.of([trimmed(_adjoint(table)) for table in reversed(tables)])
        return Stencil(_product(tables).to(device, dtype), stages, adjoint)


def _adjoint(table: Tensor) -> Tensor:
    return table.flatten(1).T[..., None, None]


def _terms(table: Tensor) -> tuple[Tensor, Tensor]:
    """Each row's weights with the zeros last, and their taps."""
    weights, size = table.flatten(1), table.shape[2]
    order = (weights == 0).to(torch.uint8).argsort(dim=1, stable=True)
    taps = order // math.prod(table.shape[2:]) << 16 | order // size % size << 8 | order % size
    return weights.gather(1, order).contiguous(), taps.int().contiguous()
