"""Runs an input transform, a block-diagonal GEMM and an epilogue, fused tile by tile.

Features are many times larger than the image they come from. So only one tile of them exists at a
time, in cache, and the backward pass transforms the input again.
"""

from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from ..autograd import Gradients, Op
from ..layout import channels_last
from ..library import kernels
from .epilogue import Epilogue
from .gemm import Gemm, gemm_reference
from .windows import Windows

#: Tests set this to (windows in a tile, workers), to override the choice in csrc/fused/tiles.h.
TILE_SIZES: Sequence[int] = ()


def fused_conv_reference(
    x: Tensor, windows: Windows, blocks: Sequence[Tensor], epilogue: Epilogue, bias: Tensor | None
) -> Tensor:
    out = epilogue.reference(gemm_reference(windows.reference(x), blocks, epilogue.coefficients))
    return out if bias is None else out + bias.to(out.dtype).view(-1, 1, 1, 1)


class Plan(Op):
    """A layer without its weights, as the kernels take it for features like ``like``.

    Making one takes longer than a small call, so plans are cached. ``dense`` is the layer in
    plain PyTorch, as a function of its input, its (C', C, taps) weight and its bias. A call takes
    the input, the pair from :meth:`Gemm.filters`, and a bias of the input's dtype.
    """

    def __init__(
        self, windows: Windows, gemm: Gemm, epilogue: Epilogue, like: Tensor, dense: Callable
    ) -> None:
        self.gemm, self.dense = gemm, dense
        self.arguments = *gemm.arguments, *windows.arguments(), *epilogue.arguments(like)

    def reference(self, x: Tensor, weight: Tensor, matrices: Any, bias: Tensor | None) -> Tensor:
        return self.dense(x, weight, bias)

    def forward(self, inputs: Sequence, training: bool) -> tuple[Tensor, Sequence]:
        x, *parameters = inputs
        out, state = kernels().fused_conv(
            channels_last(x), *parameters, training, *self.arguments, TILE_SIZES
        )
        return out, () if state is None else (out, state)

    def backward(self, grad: Tensor, saved: Sequence, needed: Sequence[bool]) -> Gradients:
        x, weight, _, _, *results = saved
        needs_x, needs_weight, _, needs_bias = needed
        grad, x = channels_last(grad), channels_last(x)
        grads = kernels().fused_conv_backward(
            grad, x, weight, results, needs_x, needs_weight, *self.arguments, TILE_SIZES
        )
        return *grads, None, grad.sum(dim=(0, 2, 3, 4)) if needs_bias else None
