"""Analysis, block-diagonal mixing and a finishing step, fused tile by tile.

Features are many times larger than the image they come from. So they exist a tile at a time, in
cache, and the backward pass analyses the image again.
"""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from .autograd import Gradients, Op
from .finish import Finish
from .layout import channels_last
from .library import kernels
from .mix import Filters, Mixing, mix_definition
from .windows import Windows

#: The most windows in a tile and the most workers, in place of the choice in csrc/tiles.h.
TILE_SIZES: Sequence[int] = ()


def fused_conv_definition(
    x: Tensor, windows: Windows, blocks: Sequence[Tensor], finish: Finish, bias: Tensor | None
) -> Tensor:
    out = finish.definition(mix_definition(windows.definition(x), blocks, finish.coefficients))
    return out if bias is None else out + bias.to(out.dtype).view(-1, 1, 1, 1)


class Plan(Op):
    """A layer without its weights, as the kernels take it for features like ``like``.

    To list it takes longer than a small call, so layers cache theirs. ``dense`` is the layer in
    plain PyTorch, as a function of its input, its (C', C, taps) weight and its bias.
    """

    def __init__(
        self, windows: Windows, mixing: Mixing, finish: Finish, like: Tensor, dense: Callable
    ) -> None:
        self.mixing, self.dense = mixing, dense
        self.arguments = *mixing.arguments, *windows.arguments(), *finish.arguments(like)

    def convolve(self, x: Tensor, filters: Filters, bias: Tensor | None) -> Tensor:
        """(N, C, G, H, W) to (N, C', components, H', W')."""
        if bias is not None and bias.dtype != x.dtype:
            bias = bias.to(x.dtype)
        return self(x, *filters, bias)

    def definition(self, x: Tensor, weight: Tensor, blocks: Any, bias: Tensor | None) -> Tensor:
        return self.dense(x, weight, bias)

    def forward(self, inputs: Sequence, training: bool) -> tuple[Tensor, Sequence]:
        x, *parameters = inputs
        out, state = kernels().fused_conv(
            channels_last(x), *parameters, training, *self.arguments, TILE_SIZES
        )
        return out, () if state is None else (out, state)

    def backward(self, grad: Tensor, saved: Sequence, needed: Sequence[bool]) -> Gradients:
        x, weight, _, _, *results = saved
        by_x, by_weight, _, by_bias = needed
        grad, x = channels_last(grad), channels_last(x)
        grads = kernels().fused_conv_backward(
            grad, x, weight, results, by_x, by_weight, *self.arguments, TILE_SIZES
        )
        return *grads, None, grad.sum(dim=(0, 2, 3, 4)) if by_bias else None
