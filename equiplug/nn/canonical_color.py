"""Brings each image to one light or one hue, so that whatever follows is invariant to them."""

import math

import torch
from torch import Tensor

from ..ops.checks import check_tensor

#: The mean and the std of ImageNet's pixels, from 0 to 255.
MEAN, STD = 114.0, 57.0
#: An image has a dominant hue if the mean of its hues, as weighted unit vectors, is this long.
_LEAST_DOMINANCE = 0.05


def standardise_light(images: Tensor) -> Tensor:
    """Gives each channel of each (N, C, H, W) image a mean of 114 and a std of 57.

    The result does not change under a positive gain and an offset of each channel, which is what
    white balance, exposure and contrast are. It commutes with a roll of the channels.
    """
    check_tensor(images, "images", "N", "C", "H", "W")
    centred = images - images.mean(dim=(2, 3), keepdim=True)
    # Only a flat channel reaches this floor, which keeps rounding errors from being magnified.
    std = centred.square().mean(dim=(2, 3), keepdim=True).clamp(min=0.01).sqrt()
    return MEAN + centred * (STD / std)


def standardise_hue(images: Tensor) -> Tensor:
    """Shifts the HSV hue of each (N, 3, H, W) image until its dominant hue is the first channel's.

    The result does not change under a shift of the hue by any angle, and it keeps the differences
    between hues. The dominant hue is the mean of all, weighted by the square of their chroma.
    Where they cancel, the image fades to grey, so that the result never jumps.
    """
    check_tensor(images, "images", "N", 3, "H", "W")
    value = images.amax(dim=1, keepdim=True)
    chroma = value - images.amin(dim=1, keepdim=True)
    a, b, c = ((value - images) / chroma.clamp(min=1e-6)).split(1, dim=1)
    sixths = torch.where(a == 0, c - b, torch.where(b == 0, 2 + a - c, 4 + b - a))
    angles, weights = sixths * (math.pi / 3), chroma.square()
    x, y, total = (
        part.mean(dim=(2, 3), keepdim=True)
        for part in (weights * angles.cos(), weights * angles.sin(), weights)
    )
    fade = ((x * x + y * y).sqrt() / (_LEAST_DOMINANCE * total + 1e-12)).clamp(max=1)
    shift = torch.atan2(y, x + 1e-20) * (3 / math.pi)
    # A channel falls from the value to the minimum between one and two sixths from its own hue.
    offsets = sixths - shift - 2 * torch.arange(3, device=images.device).view(3, 1, 1)
    distances = (offsets - 6 * (offsets / 6).round()).abs()
    return value - chroma * (0.5 + fade * ((distances - 1).clamp(0, 1) - 0.5))
