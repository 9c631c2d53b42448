"""Analysis, block-diagonal mixing and a finishing step, fused tile by tile.

Block i of the mixing is a (J_i x C', F_i x C) matrix. It maps the next F_i features of all
input channels to the next J_i coefficients of all output channels.
"""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import Function, once_differentiable

from .finish import Finish, needs_gradient
from .layout import PIXEL_MAJOR, PLANAR, as_rows, empty, from_image, laid_out_like
from .library import has_kernels
from .scratch import Slot, scratch
from .tiles import MIN_WINDOWS, Tile, Windows, tiles

_SIMD_LANES = 8


def windows_for(x: Tensor, basis: Tensor, stride: int = 1, padding: int = 0) -> Windows:
    """Windows whose features lie so that they fill SIMD registers."""
    return Windows(basis, stride, padding, PLANAR if x.shape[1] < _SIMD_LANES else PIXEL_MAJOR)


def fused_conv_definition(
    x: Tensor, windows: Windows, blocks: Sequence[Tensor], finish: Finish
) -> Tensor:
    features = windows.definition(x).permute(PIXEL_MAJOR).flatten(3)
    parts = features.split([block.shape[1] for block in blocks], dim=3)
    mixed = torch.cat([F.linear(*pair) for pair in zip(parts, blocks, strict=True)], dim=3)
    return finish.definition(from_image(mixed.permute(0, 3, 1, 2), finish.coefficients))


def _columns(x: Tensor, matrices: Sequence[Tensor], dim: int) -> Sequence[Tensor]:
    """The columns of ``x`` that meet each matrix along its dimension ``dim``."""
    return as_rows(x).split([matrix.shape[dim] for matrix in matrices], dim=1)


def _mix(source: Tensor, matrices: Sequence[Tensor], target: Tensor) -> Tensor:
    sources, targets = _columns(source, matrices, 0), _columns(target, matrices, 1)
    for part, matrix, result in zip(sources, matrices, targets, strict=True):
        torch.mm(part, matrix, out=result)
    return target


def _row_major(matrices: Iterable[Tensor], out: Tensor) -> list[Tensor]:
    """BLAS multiplies by these up to 40% faster, which repays a copy if there are many windows."""
    many = len(out) * out.shape[3] * out.shape[4] >= 2 * MIN_WINDOWS
    return [matrix.contiguous() if many else matrix for matrix in matrices]


def _tiles(out: Tensor, blocks: Sequence[Tensor]) -> Iterator[Tile]:
    return tiles(out, out.shape[3], out.shape[4], sum(sum(block.shape) for block in blocks))


def _coefficients(out: Tensor, finish: Finish, tile: Tile) -> Tensor:
    return scratch(Slot.MIXED, out, tile.shape(out.shape[1], finish.coefficients), PIXEL_MAJOR)


class _FusedConv(Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, windows: Windows, finish: Finish, training: bool, *blocks: Tensor
    ) -> Tensor:
        channels = sum(len(block) for block in blocks) // finish.coefficients
        out = empty(x, (len(x), channels, finish.components, *windows.grid(x)))
        state = finish.new_state(out, training)
        matrices = _row_major((block.T for block in blocks), out)
        for tile in _tiles(out, blocks):
            mixed = _mix(windows.analyse(x, tile), matrices, _coefficients(out, finish, tile))
            finish.forward(mixed, tile.of(out), None if state is None else tile.of(state))
        ctx.windows, ctx.finish = windows, finish
        ctx.save_for_backward(x, None if state is None else out, state, *blocks)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, out, state, *blocks = ctx.saved_tensors
        windows, finish = ctx.windows, ctx.finish
        grad_x = empty(x, x.shape).zero_() if ctx.needs_input_grad[0] else None
        grad_blocks = [block.new_zeros(block.shape) for block in blocks]
        adjoints = blocks if grad_x is None else _row_major(blocks, grad)
        for tile in _tiles(grad, blocks):
            grad_mixed = _coefficients(grad, finish, tile)
            saved = [] if state is None else [tile.of(out), tile.of(state)]
            finish.backward(laid_out_like(tile.of(grad), grad_mixed), saved, grad_mixed)
            features = windows.analyse(x, tile)
            written, read = _columns(grad_mixed, blocks, 0), _columns(features, blocks, 1)
            for total, grad_part, part in zip(grad_blocks, written, read, strict=True):
                total.addmm_(grad_part.T, part)
            if grad_x is not None:
                grad_features = _mix(grad_mixed, adjoints, features)
                windows.synthesise(grad_features, grad_x, tile)
        return grad_x, None, None, None, *grad_blocks


def fused_conv(x: Tensor, windows: Windows, blocks: Sequence[Tensor], finish: Finish) -> Tensor:
    """(N, C, G, H, W) to (N, C', finish.components, H', W')."""
    if not has_kernels(x):
        return fused_conv_definition(x, windows, blocks, finish)
    return _FusedConv.apply(x, windows, finish, needs_gradient(x, *blocks), *blocks)
