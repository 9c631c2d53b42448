"""A fixed linear map of windows, listed by its non-zero terms for the kernels.

A basis (F, G, k, k) maps each k x k window of a channel's G components to F features, the same
for all channels. Most of a basis is zero, and it often factors into stages that are sparser still.
"""

import functools
import itertools
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from ..constants import building_tables, constant, flush_to_zero, table_dtype
from ..library import has_kernels

#: A tap's component, row and column share 32 bits (``Tap`` in csrc/common/stencil.h).
MAX_VALUES, MAX_SIZE = 1 << 15, 1 << 8
#: Storing a stage's sum takes as long as this many of its terms.
_TERMS_IN_A_SUM = 1.5


class Stencil(NamedTuple):
    """The reference implementations need only ``basis``, and the kernels need ``tables``.

    Those are the weights and the taps of each stage, for analysis and then for synthesis.
    """

    basis: Tensor
    tables: Sequence[Tensor] = ()


def stencil(build: Callable[..., Tensor | Sequence[Tensor]], *args: Any, like: Tensor) -> Stencil:
    """Returns the cached stencil of ``build(*args)``, for features like ``like``.

    ``build`` returns a basis, or its stages: a basis followed by (F', F) matrices.
    """
    if not has_kernels(like):
        return Stencil(constant(_basis, build, *args, like=like))
    return _cached(build, args, table_dtype(like.dtype), like.device)


def tabulated(stages: Tensor | Sequence[Tensor], like: Tensor) -> Stencil:
    """Returns the stencil of a float64 basis or of its stages, without caching it."""
    stages, dtype = _as_bases(stages), table_dtype(like.dtype)
    tables = kernel_tables(stages, stages, dtype, like.device)
    return Stencil(_product(stages).to(like.device, dtype), tables)


def stencil_of(basis: Tensor, like: Tensor) -> Stencil:
    """Tabulates a basis that may differ on the next call, without ever waiting for a GPU."""
    basis = basis.to(table_dtype(like.dtype)).contiguous()
    if not has_kernels(like):
        return Stencil(basis)
    return Stencil(basis, [*_terms(basis), *_terms(_adjoint(basis))])


def kernel_tables(
    forward: Sequence[Tensor], backward: Sequence[Tensor], dtype: torch.dtype, device: torch.device
) -> list[Tensor]:
    """Tabulates the stages ``forward``, and the adjoint of the stages ``backward``."""
    tables = []
    for stage in [*_as_bases(forward), *map(_adjoint, reversed(_as_bases(backward)))]:
        stage = stage.to(dtype)
        width = max(int(stage.flatten(1).count_nonzero(dim=1).max()), 1)
        tables += [part.to(device) for part in _terms(stage, width)]
    return tables


def folded(basis: Tensor) -> list[Tensor]:
    """Factors a basis whose rows are even or odd under both mirrors, if that is cheaper.

    The first stage adds and subtracts each tap's four mirror images, so a row reads one sum.
    """
    _, components, size, _ = basis.shape
    near = torch.eye(size, dtype=basis.dtype)[: (size + 1) // 2]
    side = torch.cat([near + near.flip(1), (near - near.flip(1))[: size // 2]])
    side = side / torch.linalg.vector_norm(side, dim=1, keepdim=True)
    sums = functools.reduce(torch.kron, [torch.eye(components, dtype=basis.dtype), side, side])
    rest = flush_to_zero(basis.flatten(1) @ sums.T)
    used = rest.any(dim=0)
    stages = [sums[used].view(-1, components, size, size), rest[:, used]]
    return min([basis], stages, key=_cost)


def averaged(box: tuple[int, int], build: Callable, *args: Any) -> list[Tensor]:
    """Returns the stages of ``build(*args)``, preceded by an average over boxes of this size."""
    first, *later = _as_bases(build(*args))
    spare = max(box) - 1
    places = itertools.product(*map(range, box))
    shifted = (F.pad(first, (x, spare - x, y, spare - y)) for y, x in places)
    return [functools.reduce(torch.add, shifted) / math.prod(box), *later]


def _cost(stages: Sequence[Tensor]) -> float:
    return sum(int(flush_to_zero(t).count_nonzero()) + _TERMS_IN_A_SUM * len(t) for t in stages)


def _as_bases(stages: Tensor | Sequence[Tensor]) -> list[Tensor]:
    stages = [stages] if isinstance(stages, Tensor) else stages
    return [
        flush_to_zero(stage if stage.dim() == 4 else stage[..., None, None]) for stage in stages
    ]


def _product(stages: Sequence[Tensor]) -> Tensor:
    return functools.reduce(lambda basis, t: torch.tensordot(t.flatten(1), basis, dims=1), stages)


def _basis(build: Callable, *args: Any) -> Tensor:
    return _product(_as_bases(build(*args)))


@functools.lru_cache(maxsize=512)
def _cached(build: Callable, args: tuple, dtype: torch.dtype, device: torch.device) -> Stencil:
    with building_tables():
        return tabulated(build(*args), torch.empty(0, dtype=dtype, device=device))


def _adjoint(table: Tensor) -> Tensor:
    return table.flatten(1).T[..., None, None]


def _terms(table: Tensor, width: int | None = None) -> tuple[Tensor, Tensor]:
    """Returns each row's first ``width`` weights, with the zeros sorted last, and their taps."""
    weights, (rows, columns) = table.flatten(1), table.shape[2:]
    order = (weights == 0).to(torch.uint8).argsort(dim=1, stable=True)[:, :width]
    taps = order // (rows * columns) << 16 | order // columns % rows << 8 | order % columns
    return weights.gather(1, order).contiguous(), taps.int().contiguous()
