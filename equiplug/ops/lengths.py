"""The lengths of (N, C, 2, H, W) vectors, and vectors with new lengths."""

import torch
from torch import Tensor

from .constants import table_dtype
from .sitewise import Sitewise


def squared_lengths(x: Tensor) -> Tensor:
    """(N, C, 1, H, W), in at least float32."""
    along_x, along_y = x.to(table_dtype(x.dtype)).split(1, dim=2)
    return torch.addcmul(along_x * along_x, along_y, along_y)


def _exact_lengths(x: Tensor) -> Tensor:
    squared = squared_lengths(x)
    zero = squared == 0
    return squared.masked_fill(zero, 1).sqrt().masked_fill(zero, 0)


def lengths_definition(x: Tensor) -> Tensor:
    return _exact_lengths(x).to(x.dtype)


def stretch_definition(x: Tensor, lengths: Tensor) -> Tensor:
    old = _exact_lengths(x)  # half precision holds neither the floor nor the ratio
    return (x * (lengths.relu() / old.masked_fill(old <= 1e-12, torch.inf))).to(x.dtype)


_lengths = Sitewise("lengths", lengths_definition, components=1)
_stretch = Sitewise("stretch", stretch_definition, components=2)


def lengths(x: Tensor) -> Tensor:
    """(N, C, H, W). A zero vector gets a zero gradient."""
    return _lengths(x).squeeze(2)


def stretch(x: Tensor, lengths: Tensor) -> Tensor:
    """Gives each vector its new (N, C, H, W) length, or zero if that is negative."""
    return _stretch(x, lengths.to(x.dtype).unsqueeze(2))
