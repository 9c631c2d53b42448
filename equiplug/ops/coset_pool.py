"""Pooling over the group axis, which makes equivariant features invariant."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .autograd import Gradients, Op
from .checks import check_tensor
from .layout import PIXEL_MAJOR, empty_sites_like, with_layout_of
from .library import kernels


def coset_pool_reference(x: Tensor, maximum: bool) -> Tensor:
    reduce = torch.amax if maximum else torch.mean
    if x.stride(1) == 1:  # Keep channels-last memory.
        return reduce(x.permute(PIXEL_MAJOR), 3).permute(0, 3, 1, 2)
    return reduce(x, 2)


@dataclass
class _CosetPool(Op):
    maximum: bool
    group_size: int
    is_linear: bool

    def reference(self, x: Tensor) -> Tensor:
        return coset_pool_reference(x, self.maximum).unsqueeze(2)

    def forward(self, inputs: Sequence, training: bool) -> tuple[Tensor, Sequence]:
        out = empty_sites_like(inputs[0], 1)
        kernels().coset_pool(inputs[0], self.maximum, out)
        return out, ()

    def backward(self, grad: Tensor, saved: Sequence, needed: Sequence[bool]) -> Gradients:
        x = saved[0] if self.maximum else None
        like = grad if x is None else x
        grad_x = empty_sites_like(like, self.group_size)
        kernels().coset_pool_backward(with_layout_of(grad, like), x, grad_x)
        return [grad_x]


def _coset_pool(x: Tensor, maximum: bool) -> Tensor:
    check_tensor(x, "x", "N", "C", "G", "H", "W")
    if not x.shape[2]:
        raise ValueError("x must have at least one group element")
    return _CosetPool(maximum, x.shape[2], is_linear=not maximum)(x).squeeze(2)


def coset_max_pool(x: Tensor) -> Tensor:
    """Reduces (N, C, G, H, W) to (N, C, H, W) by the maximum. Ties share the gradient."""
    return _coset_pool(x, maximum=True)


def coset_avg_pool(x: Tensor) -> Tensor:
    """Reduces (N, C, G, H, W) to (N, C, H, W) by the mean."""
    return _coset_pool(x, maximum=False)


class GroupCosetMaxPool(nn.Module):
    """Reduces (N, C, G, H, W) to (N, C, H, W) by the maximum, which a roll of G leaves alone."""

    def forward(self, x: Tensor) -> Tensor:
        return coset_max_pool(x)


class GroupCosetAvgPool(nn.Module):
    """Reduces (N, C, G, H, W) to (N, C, H, W) by the mean, which a roll of G leaves alone."""

    def forward(self, x: Tensor) -> Tensor:
        return coset_avg_pool(x)
