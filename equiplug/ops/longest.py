"""The longest vector of each window, blended with those within 1% of it."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor

from .layout import channels_last
from .lengths import squared_lengths
from .library import has_kernels
from .sitewise import Sitewise


def _taps(x: Tensor, window: Sequence[int], stride: int) -> list[Tensor]:
    rows, columns = x.shape[3] - window[0] + 1, x.shape[4] - window[1] + 1
    return [
        x[..., i : i + rows : stride, j : j + columns : stride]
        for i in range(window[0])
        for j in range(window[1])
    ]


def longest_definition(x: Tensor, window: Sequence[int], stride: int) -> Tensor:
    squared = squared_lengths(x)
    floor = 0.98 * F.max_pool2d(squared.squeeze(2), list(window), stride).unsqueeze(2)
    total, weights = torch.zeros(()), torch.zeros(())
    for vectors, lengths in zip(
        _taps(x, window, stride), _taps(squared, window, stride), strict=True
    ):
        weight = (lengths - floor).relu()
        total, weights = total + weight * vectors, weights + weight
    return (total / weights.masked_fill(weights <= 1e-18, torch.inf)).to(x.dtype)


def longest(x: Tensor, window: Sequence[int], stride: int) -> Tensor:
    """(N, C, 2, H, W) to (N, C, 2, H', W')."""
    size = [(side - reach) // stride + 1 for side, reach in zip(x.shape[3:], window, strict=True)]
    op = Sitewise("longest", longest_definition, 2, (window, stride), size)
    return op(channels_last(x) if has_kernels(x) else x)
