"""The Fourier basis of a cyclic group, in which a group convolution is diagonal.

For ``y[h] = sum_g w[g - h] x[g]`` over n elements, the three tables below satisfy
``y = synthesis.T @ ((filters @ w) * (analysis @ x))``. Real frequencies take one product and
complex ones three (Gauss's trick): 4 instead of 9 for n = 3, and 8 instead of 36 for n = 6.
"""

import math

import torch
from torch import Tensor, nn

from .checks import check_int, check_tensor
from .constants import constant
from .fused.stencil import Stencil, stencil
from .transform import analyse, synthesise

ANALYSIS, FILTERS, SYNTHESIS = range(3)


def product_count(n: int) -> int:
    """Returns F, the number of real products for a group of n elements."""
    return n + (n - 1) // 2


def fourier_tables(n: int) -> Tensor:
    """Returns a (3, F, n) table, indexed by ``ANALYSIS``, ``FILTERS`` and ``SYNTHESIS``."""
    products = []
    for frequency in range(n // 2 + 1):
        phase = torch.arange(n, dtype=torch.float64) * (2 * math.pi * frequency / n)
        cos, sin = phase.cos(), phase.sin()
        if 2 * frequency % n == 0:
            products.append((cos, cos / n, cos))
        else:
            products.append((cos - sin, cos * 2 / n, cos - sin))
            products.append((cos, (sin - cos) * 2 / n, -sin))
            products.append((-sin, (cos + sin) * 2 / n, -cos))
    return torch.stack([torch.stack(rows) for rows in products], dim=1)


def _basis(n: int, which: int) -> Tensor:
    return fourier_tables(n)[which, :, :, None, None]


def fourier_stencil(n: int, which: int, like: Tensor) -> Stencil:
    return stencil(_basis, n, which, like=like)


def fourier_filters(weight: Tensor) -> Tensor:
    """Maps a (C', C, G, k, k) weight to (F, C', k, k, C), with one filter for each product."""
    table = constant(fourier_tables, weight.shape[2], like=weight)[FILTERS].to(weight.dtype)
    return torch.einsum("fg,ocgyx->foyxc", table, weight)


def group_fourier_analysis(x: Tensor) -> Tensor:
    """Maps (N, C, G, H, W) to the (N, C, F, H, W) factors that transformed filters multiply."""
    check_tensor(x, "x", "N", "C", "G", "H", "W")
    check_int(x.shape[2], "the size G of the group axis of x")
    return analyse(x, fourier_stencil(x.shape[2], ANALYSIS, x))


def group_fourier_synthesis(products: Tensor, rotations: int) -> Tensor:
    """Maps (N, C, F, H, W) products back to the group axis, as (N, C, rotations, H, W)."""
    check_int(rotations, "rotations")
    check_tensor(products, "products", "N", "C", product_count(rotations), "H", "W")
    return synthesise(products, fourier_stencil(rotations, SYNTHESIS, products))


class GroupFourierAnalysis(nn.Module):
    """:func:`group_fourier_analysis` as a module."""

    def forward(self, x: Tensor) -> Tensor:
        return group_fourier_analysis(x)


class GroupFourierSynthesis(nn.Module):
    """:func:`group_fourier_synthesis` as a module."""

    def __init__(self, rotations: int) -> None:
        super().__init__()
        self.rotations = rotations

    def forward(self, products: Tensor) -> Tensor:
        return group_fourier_synthesis(products, self.rotations)
