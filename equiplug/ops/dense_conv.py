"""A group convolution as one ordinary convolution by all transformed copies of its filters."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .layout import as_image, from_image

Convolution = Callable[[Tensor], Tensor]


class Geometry(NamedTuple):
    """These arguments of ``torch.nn.Conv2d``, each as a (vertical, horizontal) pair."""

    stride: tuple[int, int]
    padding: tuple[int, int]
    dilation: tuple[int, int]


def dense_conv(
    bank: Tensor, bias: Tensor | None, geometry: Geometry, rotations: int
) -> Convolution:
    """Returns the convolution of a 4-D image by G x C' filters, which gives (N, C', G, H', W')."""
    bias = None if bias is None else bias.repeat(rotations)
    return lambda image: from_image(F.conv2d(image, bank, bias, *geometry), rotations)


@dataclass(frozen=True)
class Dense:
    """The reference implementation: output slice g uses the weight rolled by g along G."""

    geometry: Geometry

    def bind(self, weight: Tensor, bias: Tensor | None) -> Convolution:
        rolled = [weight.roll(g, dims=2).permute(0, 3, 4, 2, 1) for g in range(weight.shape[2])]
        bank = torch.cat(rolled).contiguous().flatten(3).permute(0, 3, 1, 2)
        convolve = dense_conv(bank, bias, self.geometry, len(rolled))
        return lambda x: convolve(as_image(x))
