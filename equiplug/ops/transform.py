"""Analysis and synthesis: the first and last step of every fast layer.

A basis (F, G, k, k) maps each k x k window of a channel's G components to F features, the
same for all channels. Synthesis is the adjoint, so each is the other's backward pass.
"""

from typing import Any

import torch.nn.functional as F
from torch import Tensor
from torch.autograd import Function

from .checks import check_covers, check_device, check_int, check_tensor
from .constants import as_table
from .layout import empty, laid_out_like
from .library import has_kernels, kernels


def analyse_definition(x: Tensor, basis: Tensor, stride: int = 1) -> Tensor:
    features = F.conv2d(x.flatten(0, 1), basis.to(x.dtype), stride=stride)
    return features.unflatten(0, x.shape[:2])


def synthesise_definition(features: Tensor, basis: Tensor, stride: int = 1) -> Tensor:
    x = F.conv_transpose2d(features.flatten(0, 1), basis.to(features.dtype), stride=stride)
    return x.unflatten(0, features.shape[:2])


class _Analyse(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, basis: Tensor, stride: int) -> Tensor:
        ctx.basis, ctx.stride, ctx.size = basis, stride, x.shape[3:]
        grid = [(side - basis.shape[2]) // stride + 1 for side in ctx.size]
        features = empty(x, (*x.shape[:2], len(basis), *grid))
        kernels().analyse(laid_out_like(x, features), basis, stride, features)
        return features

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        return _Synthesise.apply(grad, ctx.basis, ctx.stride, ctx.size), None, None


class _Synthesise(Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, basis: Tensor, stride: int, size: list[int]) -> Tensor:
        ctx.basis, ctx.stride = basis, stride
        x = empty(features, (*features.shape[:2], basis.shape[1], *size)).zero_()
        kernels().synthesise(laid_out_like(features, x), basis, stride, x)
        return x

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None, None]:
        return _Analyse.apply(grad, ctx.basis, ctx.stride), None, None, None


def _check_basis(basis: Tensor, stride: int) -> None:
    check_tensor(basis, "basis", "F", "G", "k", "k")
    check_tensor(basis, "basis", "F", "G", basis.shape[2], basis.shape[2])
    check_int(stride, "stride")
    if basis.requires_grad:
        raise ValueError("basis must be a constant: it gets no gradient")


def analyse(x: Tensor, basis: Tensor, stride: int = 1) -> Tensor:
    """(N, C, G, H, W) to (N, C, F, H', W'): each unpadded window's features."""
    _check_basis(basis, stride)
    check_tensor(x, "x", "N", "C", basis.shape[1], "H", "W")
    check_device(basis, "basis", x, "x")
    check_covers(x, basis.shape[2:])
    if not has_kernels(x):
        return analyse_definition(x, basis, stride)
    return _Analyse.apply(x, as_table(basis, x), stride)


def synthesise(features: Tensor, basis: Tensor, stride: int = 1) -> Tensor:
    """(N, C, F, H', W') to (N, C, G, H, W): the sum of the windows that the features weigh."""
    _check_basis(basis, stride)
    check_tensor(features, "features", "N", "C", len(basis), "H", "W")
    check_device(basis, "basis", features, "features")
    if not has_kernels(features):
        return synthesise_definition(features, basis, stride)
    size = [(side - 1) * stride + basis.shape[2] for side in features.shape[3:]]
    return _Synthesise.apply(features, as_table(basis, features), stride, size)
