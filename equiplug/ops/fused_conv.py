"""Analysis, block-diagonal mixing and a finishing step, fused tile by tile.

Block i of the mixing is a (J_i x C', F_i x C) matrix. It maps the next F_i features of all
input channels to the next J_i coefficients of all output channels.
"""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.autograd.function import Function, once_differentiable

from .finish import Finish
from .layout import empty, laid_out_like
from .library import has_kernels, needs_gradient
from .mix import add_block_gradients, block_sizes, mix, mix_definition
from .scratch import Slot, scratch
from .tiles import Tile, Windows, tiles


def fused_conv_definition(
    x: Tensor, windows: Windows, blocks: Sequence[Tensor], finish: Finish
) -> Tensor:
    return finish.definition(mix_definition(windows.definition(x), blocks, finish.coefficients))


def _coefficients(out: Tensor, finish: Finish, tile: Tile) -> Tensor:
    return scratch(Slot.MIXED, out, tile.shape(out.shape[1], finish.coefficients))


class _FusedConv(Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, windows: Windows, finish: Finish, training: bool, *blocks: Tensor
    ) -> Tensor:
        channels = sum(block_sizes(blocks)[1]) // finish.coefficients
        out = empty(x, (len(x), channels, finish.components, *windows.grid(x)))
        state = finish.new_state(out, training)
        for tile in tiles(out, out.shape[3], out.shape[4], blocks):
            mixed = mix(windows.analyse(x, tile), blocks, _coefficients(out, finish, tile))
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
        for tile in tiles(grad, grad.shape[3], grad.shape[4], blocks):
            grad_mixed = _coefficients(grad, finish, tile)
            saved = [] if state is None else [tile.of(out), tile.of(state)]
            finish.backward(laid_out_like(tile.of(grad), grad_mixed), saved, grad_mixed)
            features = windows.analyse(x, tile)
            add_block_gradients(grad_blocks, features, grad_mixed)
            if grad_x is not None:
                windows.synthesise(mix(grad_mixed, blocks, features, adjoint=True), grad_x, tile)
        return grad_x, None, None, None, *grad_blocks


def fused_conv(x: Tensor, windows: Windows, blocks: Sequence[Tensor], finish: Finish) -> Tensor:
    """(N, C, G, H, W) to (N, C', finish.components, H', W')."""
    if not has_kernels(x):
        return fused_conv_definition(x, windows, blocks, finish)
    return _FusedConv.apply(x, windows, finish, needs_gradient(x, *blocks), *blocks)
