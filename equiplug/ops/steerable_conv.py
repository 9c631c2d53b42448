"""Analysis, block-diagonal mixing and orientation pooling, fused tile by tile.

Block i of the mixing is a (J_i x C', F_i x C) matrix. It maps the next F_i features of all
input channels to the next J_i coefficients of all output channels.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.autograd.function import Function, once_differentiable

from .layout import PIXEL_MAJOR, PLANAR, as_rows, empty, from_image
from .library import has_kernels
from .orientation import new_state, orientation_pool_definition, pool_gradient_into, pool_into
from .scratch import Slot, scratch
from .tiles import Tile, Windows, tiles
from .transform import analyse_definition

_SIMD_LANES = 8


def steerable_conv_definition(
    x: Tensor, basis: Tensor, blocks: Sequence[Tensor], probes: Tensor, stride: int, padding: int
) -> Tensor:
    features = analyse_definition(F.pad(x, [padding] * 4), basis, stride)
    parts = features.transpose(1, 2).flatten(1, 2).split([block.shape[1] for block in blocks], 1)
    mixed = [F.conv2d(p, block[:, :, None, None]) for p, block in zip(parts, blocks, strict=True)]
    return orientation_pool_definition(from_image(torch.cat(mixed, 1), probes.shape[2]), probes)


def _by_block(x: Tensor, blocks: Sequence[Tensor], dim: int) -> Sequence[Tensor]:
    """The columns of ``x`` that each block writes (dim 0) or reads (dim 1)."""
    return as_rows(x).split([block.shape[dim] for block in blocks], dim=1)


def _mix(source: Tensor, blocks: Sequence[Tensor], target: Tensor) -> Tensor:
    sources, targets = _by_block(source, blocks, 1), _by_block(target, blocks, 0)
    for part, block, result in zip(sources, blocks, targets, strict=True):
        torch.mm(part, block.T, out=result)
    return target


def _tiles(out: Tensor, blocks: Sequence[Tensor]) -> Iterator[Tile]:
    return tiles(out, out.shape[3], out.shape[4], sum(sum(block.shape) for block in blocks))


def _coefficients(out: Tensor, probes: Tensor, tile: Tile) -> Tensor:
    return scratch(Slot.MIXED, out, tile.shape(out.shape[1], probes.shape[2]), PIXEL_MAJOR)


class _SteerableConv(Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, windows: Windows, probes: Tensor, training: bool, *blocks: Tensor
    ) -> Tensor:
        channels = sum(len(block) for block in blocks) // probes.shape[2]
        out = empty(x, (len(x), channels, 2, *windows.grid(x)))
        state = new_state(out) if training else None
        for tile in _tiles(out, blocks):
            mixed = _mix(windows.analyse(x, tile), blocks, _coefficients(out, probes, tile))
            pool_into(tile.of(out), None if state is None else tile.of(state), mixed, probes)
        ctx.windows = windows
        ctx.save_for_backward(x, out, state, probes, *blocks)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, out, state, probes, *blocks = ctx.saved_tensors
        windows = ctx.windows
        grad_x = empty(x, x.shape).zero_() if ctx.needs_input_grad[0] else None
        grad_blocks = [torch.zeros_like(block) for block in blocks]
        for tile in _tiles(out, blocks):
            grad_mixed = _coefficients(out, probes, tile)
            pool_gradient_into(grad_mixed, tile.of(grad), tile.of(out), tile.of(state), probes)
            features = windows.analyse(x, tile)
            written, read = _by_block(grad_mixed, blocks, 0), _by_block(features, blocks, 1)
            for total, grad_part, part in zip(grad_blocks, written, read, strict=True):
                total.addmm_(grad_part.T, part)
            if grad_x is not None:
                grad_features = _mix(grad_mixed, [block.T for block in blocks], features)
                windows.synthesise(grad_features, grad_x, tile)
        return grad_x, None, None, None, *grad_blocks


def steerable_conv(
    x: Tensor, basis: Tensor, blocks: Sequence[Tensor], probes: Tensor, stride: int, padding: int
) -> Tensor:
    """(N, C, G, H, W) to (N, C', 2, H', W'). ``basis`` and ``probes`` are kernel tables."""
    if not has_kernels(x):
        return steerable_conv_definition(x, basis, blocks, probes, stride, padding)
    windows = Windows(basis, stride, padding, PLANAR if x.shape[1] < _SIMD_LANES else PIXEL_MAJOR)
    training = torch.is_grad_enabled() and any(t.requires_grad for t in (x, *blocks))
    return _SteerableConv.apply(x, windows, probes, training, *blocks)
