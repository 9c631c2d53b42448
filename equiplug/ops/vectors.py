"""Ops on (N, C, 2, H, W) vector fields that depend on lengths alone, and not on directions."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from .autograd import KernelPair
from .constants import table_dtype
from .layout import channels_last
from .library import has_kernels


def squared_lengths(x: Tensor) -> Tensor:
    """Returns (N, C, 1, H, W), in at least float32."""
    along_x, along_y = x.to(table_dtype(x.dtype)).split(1, dim=2)
    return torch.addcmul(along_x * along_x, along_y, along_y)


def _exact_lengths(x: Tensor) -> Tensor:
    squared = squared_lengths(x)
    zero = squared == 0
    return squared.masked_fill(zero, 1).sqrt().masked_fill(zero, 0)


def lengths_reference(x: Tensor) -> Tensor:
    return _exact_lengths(x).to(x.dtype)


def set_lengths_reference(x: Tensor, lengths: Tensor) -> Tensor:
    old = _exact_lengths(x)  # Half precision can hold neither the threshold nor the ratio.
    return (x * (lengths.relu() / old.masked_fill(old <= 1e-12, torch.inf))).to(x.dtype)


def lengths(x: Tensor) -> Tensor:
    """Returns the (N, C, H, W) lengths. A zero vector gets a zero gradient."""
    return KernelPair("lengths", lengths_reference, 1)(x).squeeze(2)


def set_lengths(x: Tensor, lengths: Tensor) -> Tensor:
    """Gives each vector its new (N, C, H, W) length, or zero if that is negative."""
    op = KernelPair("set_lengths", set_lengths_reference, 2)
    return op(x, lengths.to(x.dtype).unsqueeze(2))


def _taps(x: Tensor, window: Sequence[int], stride: int) -> list[Tensor]:
    rows, columns = x.shape[3] - window[0] + 1, x.shape[4] - window[1] + 1
    return [
        x[..., i : i + rows : stride, j : j + columns : stride]
        for i in range(window[0])
        for j in range(window[1])
    ]


def vector_max_pool_reference(x: Tensor, window: Sequence[int], stride: int) -> Tensor:
    squared = squared_lengths(x)
    floor = 0.98 * F.max_pool2d(squared.squeeze(2), list(window), stride).unsqueeze(2)
    total, weights = torch.zeros(()), torch.zeros(())
    for vectors, lengths in zip(
        _taps(x, window, stride), _taps(squared, window, stride), strict=True
    ):
        weight = (lengths - floor).relu()
        total, weights = total + weight * vectors, weights + weight
    return (total / weights.masked_fill(weights <= 1e-18, torch.inf)).to(x.dtype)


def vector_max_pool(x: Tensor, window: Sequence[int], stride: int) -> Tensor:
    """Pools each window to its longest vector, blended with those within 1% of that length."""
    size = [(side - reach) // stride + 1 for side, reach in zip(x.shape[3:], window, strict=True)]
    op = KernelPair("vector_max_pool", vector_max_pool_reference, 2, (window, stride), size)
    return op(channels_last(x) if has_kernels(x) else x)
