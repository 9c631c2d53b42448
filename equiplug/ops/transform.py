"""Analysis and synthesis: the first and last step of every fast layer.

Analysis maps windows to features by a basis (see :mod:`.stencil`). Synthesis is the adjoint, so
each is the other's backward pass.
"""

from typing import Any

import torch.nn.functional as F
from torch import Tensor
from torch.autograd import Function

from .checks import check_covers, check_device, check_int, check_tensor
from .layout import empty, laid_out_like, split_axis
from .library import has_kernels
from .stencil import MAX_SIZE, MAX_VALUES, Stencil, stencil_of


def analyse_definition(x: Tensor, basis: Tensor, stride: int = 1) -> Tensor:
    features = F.conv2d(x.flatten(0, 1), basis.to(x.dtype), stride=stride)
    return split_axis(features, 0, *x.shape[:2])


def synthesise_definition(features: Tensor, basis: Tensor, stride: int = 1) -> Tensor:
    x = F.conv_transpose2d(features.flatten(0, 1), basis.to(features.dtype), stride=stride)
    return split_axis(x, 0, *features.shape[:2])


class _Analyse(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, stencil: Stencil, stride: int) -> Tensor:
        ctx.stencil, ctx.stride, ctx.size = stencil, stride, x.shape[3:]
        count, _, size, _ = stencil.basis.shape
        features = empty(x, (*x.shape[:2], count, *((n - size) // stride + 1 for n in ctx.size)))
        stencil.analyse(laid_out_like(x, features), stride, features)
        return features

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Synthesise.apply(grad, ctx.stencil, ctx.stride, ctx.size), None, None


class _Synthesise(Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, stencil: Stencil, stride: int, size: list) -> Tensor:
        ctx.stencil, ctx.stride = stencil, stride
        x = empty(features, (*features.shape[:2], stencil.basis.shape[1], *size)).zero_()
        stencil.synthesise(laid_out_like(features, x), stride, x)
        return x

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        return _Analyse.apply(grad, ctx.stencil, ctx.stride), None, None, None


def _checked(basis: Tensor | Stencil, stride: int, x: Tensor, name: str, axis: int) -> Stencil:
    """``x`` holds one value for each entry of that axis of the basis."""
    table = basis.basis if isinstance(basis, Stencil) else basis
    check_tensor(table, "basis", "F", "G", "k", "k")
    check_tensor(table, "basis", "F", "G", table.shape[2], table.shape[2])
    check_int(stride, "stride")
    if table.requires_grad:
        raise ValueError("basis must be a constant: it gets no gradient")
    if not table.numel() or max(table.shape[:2]) > MAX_VALUES or table.shape[2] > MAX_SIZE:
        raise ValueError(
            f"basis must have F and G from 1 to {MAX_VALUES} and k from 1 to {MAX_SIZE}, "
            f"not {tuple(table.shape)}"
        )
    check_tensor(x, name, "N", "C", table.shape[axis], "H", "W")
    check_device(table, "basis", x, name)
    return basis if isinstance(basis, Stencil) else stencil_of(basis, x)


def analyse(x: Tensor, basis: Tensor | Stencil, stride: int = 1) -> Tensor:
    """(N, C, G, H, W) to (N, C, F, H', W'): each unpadded window's features."""
    stencil = _checked(basis, stride, x, "x", axis=1)
    check_covers(x, stencil.basis.shape[2:])
    if not has_kernels(x):
        return analyse_definition(x, stencil.basis, stride)
    return _Analyse.apply(x, stencil, stride)


def synthesise(features: Tensor, basis: Tensor | Stencil, stride: int = 1) -> Tensor:
    """(N, C, F, H', W') to (N, C, G, H, W): the sum of the windows that the features weigh."""
    stencil = _checked(basis, stride, features, "features", axis=0)
    if not has_kernels(features):
        return synthesise_definition(features, stencil.basis, stride)
    size = [(side - 1) * stride + stencil.basis.shape[2] for side in features.shape[3:]]
    return _Synthesise.apply(features, stencil, stride, size)
