"""Pooling over the group axis, which turns equivariant features into invariant ones."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .autograd import Gradients, Op
from .checks import check_tensor
from .layout import PIXEL_MAJOR, laid_out_like, same_sites
from .library import kernels


def coset_pool_definition(x: Tensor, maximum: bool) -> Tensor:
    reduce = torch.amax if maximum else torch.mean
    if x.stride(1) == 1:  # channels stay last
        return reduce(x.permute(PIXEL_MAJOR), 3).permute(0, 3, 1, 2)
    return reduce(x, 2)


@dataclass
class _CosetPool(Op):
    maximum: bool
    group_size: int

    def __post_init__(self) -> None:
        self.is_linear = not self.maximum

    def definition(self, x: Tensor) -> Tensor:
        return coset_pool_definition(x, self.maximum).unsqueeze(2)

    def forward(self, inputs: Sequence, training: bool) -> tuple[Tensor, Sequence]:
        out = same_sites(inputs[0], 1)
        kernels().coset_pool(inputs[0], self.maximum, out)
        return out, ()

    def backward(self, grad: Tensor, saved: Sequence, needed: Sequence[bool]) -> Gradients:
        x = saved[0] if self.maximum else None
        like = grad if x is None else x
        grad_x = same_sites(like, self.group_size)
        kernels().coset_pool_backward(laid_out_like(grad, like), x, grad_x)
        return [grad_x]


def _coset_pool(x: Tensor, maximum: bool) -> Tensor:
    check_tensor(x, "x", "N", "C", "G", "H", "W")
    if not x.shape[2]:
        raise ValueError("x must have at least one group element")
    return _CosetPool(maximum, x.shape[2])(x).squeeze(2)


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
