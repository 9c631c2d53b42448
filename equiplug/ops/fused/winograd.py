"""A group convolution by Winograd's algorithm on top of the group's Fourier basis, by tiles.

Both are bilinear algorithms, so together they are one input transform, one batch of GEMMs and
one output transform. With three rotations and a 3x3 filter, a 4x4 block of outputs takes 144
products for each pair of channels instead of 1,296. Blocks of one pixel serve any filter or stride.
"""

import functools
from typing import NamedTuple

import torch
from torch import Tensor

from ..dense_conv import Convolution, Dense, Geometry
from ..fourier import ANALYSIS, FILTERS, SYNTHESIS, fourier_stencil, fourier_tables, product_count
from .epilogue import OutputTransform
from .gemm import FilterTransform, cached_gemm
from .plan import Plan
from .stencil import stencil
from .windows import Windows

# Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks". These points round less than
# theirs: blocks of 4 err by 1e-6 in float32, and those of 5 by 2e-6. Larger ones were no faster.
_POINTS = {
    2: (0, 1, -1),
    4: (0, 0.5**0.5, -(0.5**0.5), 2**0.5, -(2**0.5)),
    5: (0.28, -0.28, 0.85, -0.85, 1.75, -1.75),
}
BLOCKS = tuple(_POINTS)


def _side(block: int, which: int) -> Tensor:
    """Evaluates a polynomial at the points and at infinity, or inverts that, as a matrix."""
    length = {ANALYSIS: block + 2, FILTERS: 3, SYNTHESIS: block}[which]
    powers = torch.tensor(_POINTS[block], dtype=torch.float64)[:, None] ** torch.arange(length)
    values = torch.cat([powers, torch.eye(length, dtype=torch.float64)[-1:]])
    return values.inverse().T if which == ANALYSIS else values


def _kron(*factors: Tensor | int) -> Tensor:
    """Returns the Kronecker product. An integer stands for the identity matrix of that size."""
    matrices = (torch.eye(f).double() if isinstance(f, int) else f.contiguous() for f in factors)
    return functools.reduce(torch.kron, matrices)


def _block_stages(block: int, which: int) -> list[Tensor]:
    """Returns the stages for one Fourier product, which go along rows and then along columns."""
    table = _side(block, which)
    side = table.shape[1]
    return [_kron(side, table).view(-1, 1, side, side), _kron(table, len(table))]


def _taps(products: int, size: int) -> Tensor:
    """Returns the basis that copies a window, one Fourier product after another."""
    return _kron(products * size * size).view(-1, products, size, size)


def _filter_transform(rotations: int, block: int, size: int) -> FilterTransform:
    products, over_group = product_count(rotations), fourier_tables(rotations)[FILTERS]
    stages = [_kron(over_group, size * size)]
    if block == 1:
        return FilterTransform([(products, size * size, 1)], stages)
    table, side = _side(block, FILTERS), block + 2
    by_product = _kron(products, table, side).unflatten(0, (products, -1))
    stages += [_kron(products * size, table), by_product.transpose(0, 1).flatten(0, 1)]
    return FilterTransform([(side * side * products, 1, 1)], stages)


class Winograd(NamedTuple):
    """Takes square filters without dilation. A ``block`` above 1 needs 3x3 and stride 1."""

    block: int
    size: int
    stride: int
    padding: int

    def plan(self, rotations: int, like: Tensor) -> Plan:
        return _plan(self, rotations, like.dtype, like.device)

    def bind(self, weight: Tensor, bias: Tensor | None) -> Convolution:
        plan = self.plan(weight.shape[2], weight)
        filters = plan.gemm.filters(weight.flatten(2))
        return lambda x: plan(x, *filters, bias)


@functools.lru_cache(maxsize=512)
def _plan(form: Winograd, rotations: int, dtype: torch.dtype, device: torch.device) -> Plan:
    block, size, stride, padding = form
    like = torch.empty(0, dtype=dtype, device=device)
    spectrum, inverse = (fourier_stencil(rotations, way, like) for way in (ANALYSIS, SYNTHESIS))
    if size == 1:
        windows, epilogue = Windows(spectrum, stride, padding), OutputTransform(inverse)
    elif block == 1:
        taps = stencil(_taps, product_count(rotations), size, like=like)
        windows, epilogue = Windows(taps, stride, padding, spectrum), OutputTransform(inverse)
    else:
        there, back = (
            stencil(_block_stages, block, way, like=like) for way in (ANALYSIS, SYNTHESIS)
        )
        first, last = (spectrum, inverse) if rotations > 1 else (None, None)
        windows, epilogue = Windows(there, block, padding, first, size), OutputTransform(back, last)
    dense = Dense(Geometry((stride, stride), (padding, padding), (1, 1)))

    def reference(x: Tensor, taps: Tensor, bias: Tensor | None) -> Tensor:
        return dense.bind(taps.unflatten(2, (rotations, size, size)).to(x.dtype), bias)(x)

    gemm = cached_gemm(_filter_transform, (rotations, block, size), dtype, device)
    return Plan(windows, gemm, epilogue, like, reference)
