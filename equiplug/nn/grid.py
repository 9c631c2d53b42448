"""Keeps strided windows centred on the image.

A stride that does not divide the image leaves out the last rows and columns but not the
first, and then the layer no longer commutes with a rotation by 90°.
"""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops.constants import constant
from ..ops.layout import as_image, from_image
from ..ops.upsample import Upsample


def centring_box(x: Tensor, size: int, stride: int, padding: int = 0) -> tuple[int, int]:
    """Returns one more than the pixels that these windows would leave out along each axis."""
    reach = 2 * padding - size
    return (x.size(-2) + reach) % stride + 1, (x.size(-1) + reach) % stride + 1


def centred_window(x: Tensor, size: int, stride: int) -> tuple[int, int]:
    """Returns ``size``, grown along each axis by what the stride would leave out of ``x``."""
    height, width = centring_box(x, size, stride)
    return size + height - 1, size + width - 1


def average(x: Tensor, window: tuple[int, int], stride: int) -> Tensor:
    """Average-pools each component of (N, C, G, H, W)."""
    return from_image(F.avg_pool2d(as_image(x), window, stride), x.shape[2])


def centre_on_grid(x: Tensor, size: int, stride: int, padding: int) -> tuple[Tensor, int]:
    """Shifts ``x`` by half of what a convolution's windows would leave out, if anything.

    Returns the image, and the padding that it still needs.
    """
    if stride > 1 and torch.jit.is_tracing():
        return _centre_at_any_size(x, size, stride, padding), 0
    box = centring_box(x, size, stride, padding) if stride > 1 else (1, 1)
    return (x, padding) if box == (1, 1) else (average(F.pad(x, [padding] * 4), box, stride=1), 0)


def _centre_at_any_size(x: Tensor, size: int, stride: int, padding: int) -> Tensor:
    """Takes the same average in a traced graph, where no window may depend on the image size.

    The result is longer by what the stride leaves out anyway.
    """
    x = F.pad(x, [padding, padding + stride - 1] * 2)
    for dim in (3, 4):
        length = x.shape[dim] - (stride - 1)
        count = (length - size) % stride + 1
        weights = (torch.arange(stride, device=x.device) < count).to(x.dtype) / count
        terms = [x.narrow(dim, i, length) * weights[i] for i in range(stride)]
        x = sum(terms[1:], terms[0])
    return x


def upsample(x: Tensor, size: Sequence[int]) -> Tensor:
    """Interpolates (N, C, G, H, W) onto a grid with the same centre, finer by a power of two.

    Nearest neighbours would favour one side. Stretching to an odd size would move the edges.
    """
    sides = zip(size, x.shape[3:], strict=True)
    ratios = [2.0 ** round(math.log2(int(fine) / int(coarse))) for fine, coarse in sides]
    return Upsample(x.shape[3:], size, ratios)(x)


class CentredMaxPool2d(nn.Module):
    """Max-pools each slice of (N, C, G, H, W) over windows that tile the whole image."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.size = size

    def forward(self, x: Tensor) -> Tensor:
        window = centred_window(x, self.size, self.size)
        return from_image(F.max_pool2d(as_image(x), window, self.size), x.shape[2])


def _binomial() -> Tensor:
    taps = torch.tensor([1, 3, 3, 1], dtype=torch.float64) / 8
    return torch.outer(taps, taps)


class BlurPool2d(nn.Module):
    """Halves (N, C, G, H, W) with a 4x4 binomial filter, which is nearly round.

    A maximum over squares marks the features with the axes of the grid.
    """

    def forward(self, x: Tensor) -> Tensor:
        x, padding = centre_on_grid(x, 4, 2, 1)
        image = as_image(x)
        weight = constant(_binomial, like=x).to(x.dtype).expand(image.shape[1], 1, 4, 4)
        return from_image(F.conv2d(image, weight, None, 2, padding, groups=len(weight)), x.shape[2])
