"""A group convolution by Winograd's algorithm on top of the group's Fourier basis, by tiles.

Both are bilinear algorithms, so together they are one analysis, one stack of matrix products
and one synthesis. With three rotations and a 3x3 filter, a 4x4 block of outputs takes 144 products
for each pair of channels instead of 1,296. Blocks of one pixel serve any filter and stride.
"""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import Function, once_differentiable

from .constants import constant
from .fourier import (
    ANALYSIS,
    FILTERS,
    SYNTHESIS,
    fourier_filters,
    fourier_stencil,
    fourier_tables,
    product_count,
)
from .layout import empty
from .mix import add_block_gradients, arranged, mix
from .scratch import Slot, scratch
from .stencil import stencil
from .tiles import Tile, Windows, tiles

# Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks". These points round less than
# theirs. Larger blocks would cost another digit.
_POINTS = {2: (0, 1, -1), 4: (0, 0.5**0.5, -(0.5**0.5), 2**0.5, -(2**0.5))}


def _side(block: int, which: int) -> Tensor:
    """Along one axis: a polynomial's values at the points and at infinity, or their inverse."""
    length = {ANALYSIS: block + 2, FILTERS: 3, SYNTHESIS: block}[which]
    powers = torch.tensor(_POINTS[block], dtype=torch.float64)[:, None] ** torch.arange(length)
    values = torch.cat([powers, torch.eye(length, dtype=torch.float64)[-1:]])
    return values.inverse().T if which == ANALYSIS else values


def _kron(*factors: Tensor | int) -> Tensor:
    """An integer stands for the identity."""
    matrices = (torch.eye(f).double() if isinstance(f, int) else f.contiguous() for f in factors)
    return functools.reduce(torch.kron, matrices)


def _stages(rotations: int, block: int, size: int, which: int, spectral: bool) -> list[Tensor]:
    """Over the group, unless the pixels are ``spectral`` already; along rows; along columns."""
    products, side = product_count(rotations), block if which == SYNTHESIS else size + block - 1
    stages = [] if spectral else [_kron(fourier_tables(rotations)[which], side * side)]
    if block > 1:
        table = _side(block, which)
        stages += [_kron(products, side, table), _kron(products, table, len(table))]
    first, *later = stages or [_kron(products * side * side)]
    return [first.view(len(first), -1, side, side), *later]


def _filter_table(rotations: int, block: int) -> Tensor:
    return _kron(fourier_tables(rotations)[FILTERS], *[_side(block, FILTERS)] * 2)


@dataclass(frozen=True)
class Winograd:
    """For square filters without dilation. A ``block`` of 2 or 4 needs 3x3 ones and stride 1."""

    block: int
    size: int
    stride: int
    padding: int

    def filters(self, weight: Tensor) -> Tensor:
        outputs, _, rotations = weight.shape[:3]
        if self.block == 1:
            return arranged(fourier_filters(weight).flatten(2))
        table = constant(_filter_table, rotations, self.block, like=weight)
        return arranged((table @ weight.flatten(2).flatten(0, 1).T).unflatten(1, (outputs, -1)))

    def convolve(self, x: Tensor, filters: Tensor, bias: Tensor | None) -> Tensor:
        return _Convolve.apply(x, filters, bias, self)

    def windows(self, x: Tensor) -> tuple[Windows, Windows]:
        """Those of the input, and those of the output."""
        shape, step = (x.shape[2], self.block, self.size), self.stride * self.block
        overlap = self.size > self.stride
        spectrum = fourier_stencil(x.shape[2], ANALYSIS, x) if overlap else None
        analysis = stencil(_stages, *shape, ANALYSIS, overlap, like=x)
        synthesis = stencil(_stages, *shape, SYNTHESIS, False, like=x)
        return (
            Windows(analysis, step, self.padding, spectrum),
            Windows(synthesis, self.block, slot=Slot.MIXED),
        )

    def tiles(self, out: Tensor, filters: Tensor) -> Iterator[Tile]:
        rows, columns = (-(-side // self.block) for side in out.shape[3:])
        return tiles(out, rows, columns, [filters])


class _Convolve(Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, filters: Tensor, bias: Tensor | None, form: Winograd
    ) -> Tensor:
        ctx.save_for_backward(x, filters)
        ctx.form, (inputs, outputs) = form, form.windows(x)
        count, channels, _ = filters.shape
        size = ((side + 2 * form.padding - form.size) // form.stride + 1 for side in x.shape[3:])
        out = empty(x, (len(x), channels, x.shape[2], *size))
        out[:] = 0 if bias is None else bias.view(-1, 1, 1, 1)
        for tile in form.tiles(out, filters):
            mixed = scratch(Slot.MIXED, x, tile.shape(channels, count))
            outputs.synthesise(mix(inputs.analyse(x, tile), [filters], mixed), out, tile)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, filters = ctx.saved_tensors
        inputs, outputs = ctx.form.windows(x)
        grad_x = empty(x, x.shape).zero_() if ctx.needs_input_grad[0] else None
        grad_filters = filters.new_zeros(filters.shape) if ctx.needs_input_grad[1] else None
        for tile in ctx.form.tiles(grad, filters):
            grad_mixed = outputs.analyse(grad, tile)
            if grad_filters is not None:
                add_block_gradients([grad_filters], inputs.analyse(x, tile), grad_mixed)
            if grad_x is not None:
                features = scratch(
                    Slot.FEATURES, x, tile.shape(x.shape[1], len(inputs.stencil.basis))
                )
                inputs.synthesise(mix(grad_mixed, [filters], features, adjoint=True), grad_x, tile)
        grad_bias = grad.sum(dim=(0, 2, 3, 4)) if ctx.needs_input_grad[2] else None
        return grad_x, grad_filters, grad_bias, None
