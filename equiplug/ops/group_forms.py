"""The forms of a convolution over space and a cyclic group on a GPU."""

import functools
import math

import torch
from torch import Tensor

from .dense_conv import Dense, Geometry
from .expanded_conv import MAX_TABLE, Expansion
from .fourier import ANALYSIS, FILTERS, SYNTHESIS, fourier_stencil, fourier_tables, product_count
from .fused.epilogue import OutputTransform
from .fused.stencil import MAX_SIZE
from .fused.windows import Windows
from .timed_forms import TimedForms


def at_each_tap(mix: Tensor, size: tuple[int, int]) -> Tensor:
    """Returns the table that applies (groups, coefficients, features, G) to a (G, *size) filter."""
    taps = torch.eye(math.prod(size), dtype=torch.float64)
    return torch.einsum("bjfg,pq->bjpfgq", mix, taps).flatten(4).unflatten(2, size)


@functools.lru_cache(maxsize=512)
def group_forms(
    rotations: int,
    size: tuple[int, int],
    geometry: Geometry,
    exact: bool,
    dtype: torch.dtype,
    device: torch.device,
) -> TimedForms | None:
    """Returns the dense form and, unless ``exact``, the Fourier form. Huge filters have none."""
    if rotations**3 * math.prod(size) ** 2 > MAX_TABLE or product_count(rotations) > MAX_SIZE:
        return None
    like = torch.empty(0, dtype=dtype, device=device)

    def dense() -> Expansion:
        rolls = [torch.eye(rotations, dtype=torch.float64).roll(g, 0) for g in range(rotations)]
        return Expansion(at_each_tap(torch.stack(rolls)[None], size), geometry)

    def fourier() -> Expansion:
        there, back = (fourier_stencil(rotations, way, like) for way in (ANALYSIS, SYNTHESIS))
        table = at_each_tap(fourier_tables(rotations)[FILTERS, :, None, None], size)
        return Expansion(table, geometry, Windows(there), OutputTransform(back))

    def definition(x: Tensor, taps: Tensor, bias: Tensor | None) -> Tensor:
        weight = taps.unflatten(2, (rotations, *size)).to(x.dtype)
        return Dense(geometry).bind(weight, None if bias is None else bias.to(x.dtype))(x)

    return TimedForms([dense] if exact else [dense, fourier], like, definition)
