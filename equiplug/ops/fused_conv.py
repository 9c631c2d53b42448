"""Analysis, block-diagonal mixing and a finishing step, fused tile by tile.

Features are many times larger than the image they come from. So they exist a tile at a time, in
cache, and the backward pass analyses the image again.
"""

from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.autograd.function import Function, once_differentiable

from .finish import Finish
from .layout import channels_last
from .library import kernels, needs_gradient
from .mix import Filters, Mixing, mix_definition
from .windows import Windows

#: The most windows in a tile and the most workers, in place of the choice in csrc/tiles.h.
TILE_SIZES: Sequence[int] = ()


def fused_conv_definition(
    x: Tensor, windows: Windows, blocks: Sequence[Tensor], finish: Finish, bias: Tensor | None
) -> Tensor:
    out = finish.definition(mix_definition(windows.definition(x), blocks, finish.coefficients))
    return out if bias is None else out + bias.to(out.dtype).view(-1, 1, 1, 1)


class Plan:
    """A layer without its weights, as the kernels take it for features like ``like``.

    To list it takes longer than a small call, so layers cache theirs.
    """

    def __init__(self, windows: Windows, mixing: Mixing, finish: Finish, like: Tensor) -> None:
        self.mixing = mixing
        self.arguments = *mixing.arguments, *windows.arguments(), *finish.arguments(like)

    def convolve(self, x: Tensor, filters: Filters, bias: Tensor | None) -> Tensor:
        """(N, C, G, H, W) to (N, C', components, H', W')."""
        if bias is not None and bias.dtype != x.dtype:
            bias = bias.to(x.dtype)
        if needs_gradient(x, filters.weight, bias):
            return _FusedConv.apply(x, filters.weight, bias, filters, self)
        return self.forward(x, filters, bias, training=False)[0]

    def forward(self, x: Tensor, filters: Filters, bias: Tensor | None, training: bool) -> tuple:
        """The output, and in training the state of a finish that has one."""
        return kernels().fused_conv(
            channels_last(x), *filters, bias, training, *self.arguments, TILE_SIZES
        )


class _FusedConv(Function):
    @staticmethod
    def forward(
        ctx: Any, x: Tensor, weight: Tensor, bias: Tensor | None, filters: Filters, plan: Plan
    ) -> Tensor:
        out, state = plan.forward(x, filters, bias, training=True)
        ctx.plan = plan
        ctx.save_for_backward(x, weight, *(() if state is None else (out, state)))
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, weight, *saved = ctx.saved_tensors
        by_x, by_weight, by_bias, *_ = ctx.needs_input_grad
        grad, x = channels_last(grad), channels_last(x)
        grads = kernels().fused_conv_backward(
            grad, x, weight, saved, by_x, by_weight, *ctx.plan.arguments, TILE_SIZES
        )
        return *grads, grad.sum(dim=(0, 2, 3, 4)) if by_bias else None, None, None
