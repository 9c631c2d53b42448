"""A 3x3 group convolution by Winograd's F(2x2, 3x3) on top of the group's Fourier basis.

Both are bilinear algorithms, so their tables multiply out to one analysis, one batch of
matrix products and one synthesis. With three rotations a 2x2 block of outputs takes 64
products for each pair of channels instead of 324.
"""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.autograd.function import Function, once_differentiable

from .constants import constant
from .fourier import ANALYSIS, FILTERS, SYNTHESIS, fourier_tables
from .layout import GROUP_MAJOR, empty
from .scratch import Slot, scratch
from .tiles import Tile, Windows, tiles

# Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks". Larger blocks save more
# products, but round a digit worse.
_WINOGRAD = {
    ANALYSIS: [[1, 0, -1, 0], [0, 1, 1, 0], [0, -1, 1, 0], [0, 1, 0, -1]],
    FILTERS: [[1, 0, 0], [0.5, 0.5, 0.5], [0.5, -0.5, 0.5], [0, 0, 1]],
    SYNTHESIS: [[1, 0], [1, 1], [1, -1], [0, -1]],
}
_BLOCK = 2


def _table(rotations: int, which: int) -> Tensor:
    side = torch.tensor(_WINOGRAD[which], dtype=torch.float64)
    table = torch.einsum("fg,iy,jx->fijgyx", fourier_tables(rotations)[which], side, side)
    return table.flatten(0, 2)


def _windows(x: Tensor, padding: int) -> tuple[Windows, Windows]:
    """Those of the input, and those of the output."""
    analysis, synthesis = (constant(_table, x.shape[2], t, like=x) for t in (ANALYSIS, SYNTHESIS))
    return (
        Windows(analysis, _BLOCK, padding, GROUP_MAJOR),
        Windows(synthesis, _BLOCK, 0, GROUP_MAJOR, Slot.MIXED),
    )


def _tiles(out: Tensor, filters: Tensor) -> Iterator[Tile]:
    rows, columns = (-(-side // _BLOCK) for side in out.shape[3:])
    return tiles(out, rows, columns, len(filters) * sum(filters.shape[1:]))


def _matrices(features: Tensor) -> Tensor:
    """Group-major (N, C, F, H, W) as (F, pixels, C)."""
    return features.permute(GROUP_MAJOR).flatten(1, 3)


def _mix(features: Tensor, filters: Tensor, tile: Tile, slot: Slot) -> Tensor:
    mixed = scratch(slot, features, tile.shape(filters.shape[2], len(filters)), GROUP_MAJOR)
    torch.bmm(_matrices(features), filters, out=_matrices(mixed))
    return mixed


class _WinogradConv(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, filters: Tensor, bias: Tensor | None, padding: int) -> Tensor:
        ctx.save_for_backward(x, filters)
        ctx.windows = inputs, outputs = _windows(x, padding)
        size = (side + 2 * padding - 2 for side in x.shape[3:])
        out = empty(x, (len(x), filters.shape[1], x.shape[2], *size))
        out[:] = 0 if bias is None else bias.view(-1, 1, 1, 1)
        for tile in _tiles(out, filters):
            mixed = _mix(inputs.analyse(x, tile), filters.mT, tile, Slot.MIXED)
            outputs.synthesise(mixed, out, tile)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, filters = ctx.saved_tensors
        inputs, outputs = ctx.windows
        grad_x = empty(x, x.shape).zero_() if ctx.needs_input_grad[0] else None
        grad_filters = torch.zeros_like(filters) if ctx.needs_input_grad[1] else None
        for tile in _tiles(grad, filters):
            grad_mixed = outputs.analyse(grad, tile)
            if grad_filters is not None:
                grad_filters.baddbmm_(_matrices(grad_mixed).mT, _matrices(inputs.analyse(x, tile)))
            if grad_x is not None:
                inputs.synthesise(_mix(grad_mixed, filters, tile, Slot.FEATURES), grad_x, tile)
        grad_bias = grad.sum(dim=(0, 2, 3, 4)) if ctx.needs_input_grad[2] else None
        return grad_x, grad_filters, grad_bias, None


def winograd_group_conv(x: Tensor, weight: Tensor, bias: Tensor | None, padding: int) -> Tensor:
    """:func:`group_conv` for a 3x3 weight, stride 1 and no dilation, in float32 or float64."""
    table = constant(_table, x.shape[2], FILTERS, like=x).flatten(1)
    filters = table @ weight.flatten(2).flatten(0, 1).T
    return _WinogradConv.apply(x, filters.unflatten(1, weight.shape[:2]), bias, padding)
