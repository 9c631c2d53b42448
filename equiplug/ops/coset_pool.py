"""Pooling over the group axis, which turns equivariant features into invariant ones."""

from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import Function, once_differentiable

from .checks import check_tensor
from .layout import PIXEL_MAJOR, laid_out_like, same_sites
from .library import has_kernels, kernels, needs_gradient


def coset_pool_definition(x: Tensor, maximum: bool) -> Tensor:
    reduce = torch.amax if maximum else torch.mean
    if x.stride(1) == 1:  # channels stay last
        return reduce(x.permute(PIXEL_MAJOR), 3).permute(0, 3, 1, 2)
    return reduce(x, 2)


def _forward(x: Tensor, maximum: bool) -> Tensor:
    out = same_sites(x, 1)
    kernels().coset_pool(x, maximum, out)
    return out


class _CosetPool(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, maximum: bool) -> Tensor:
        ctx.size = x.shape[2]
        ctx.save_for_backward(x if maximum else None)
        return _forward(x, maximum)

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None]:
        (x,) = ctx.saved_tensors
        like = grad if x is None else x
        grad_x = same_sites(like, ctx.size)
        kernels().coset_pool_backward(laid_out_like(grad, like), x, grad_x)
        return grad_x, None


def _coset_pool(x: Tensor, maximum: bool) -> Tensor:
    check_tensor(x, "x", "N", "C", "G", "H", "W")
    if not x.shape[2]:
        raise ValueError("x must have at least one group element")
    if not has_kernels(x):
        return coset_pool_definition(x, maximum)
    return (_CosetPool.apply if needs_gradient(x) else _forward)(x, maximum).squeeze(2)


def coset_max_pool(x: Tensor) -> Tensor:
    """(N, C, G, H, W) to (N, C, H, W): the maximum over G. Ties share the gradient."""
    return _coset_pool(x, maximum=True)


def coset_avg_pool(x: Tensor) -> Tensor:
    """(N, C, G, H, W) to (N, C, H, W): the mean over G."""
    return _coset_pool(x, maximum=False)


class GroupCosetMaxPool(nn.Module):
    """(N, C, G, H, W) to (N, C, H, W) by the maximum. Invariant to a roll of G."""

    def forward(self, x: Tensor) -> Tensor:
        return coset_max_pool(x)


class GroupCosetAvgPool(nn.Module):
    """(N, C, G, H, W) to (N, C, H, W) by the mean. Invariant to a roll of G."""

    def forward(self, x: Tensor) -> Tensor:
        return coset_avg_pool(x)
