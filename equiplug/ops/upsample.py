"""Bilinear interpolation of (N, C, G, H, W) between two grids with the same centre."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .autograd import Gradients, Op
from .layout import as_image, channels_last, from_image
from .library import kernels


@dataclass
class Upsample(Op):
    """Each of the ``ratios`` is a power of two: the number of fine pixels in a coarse one."""

    coarse: Sequence[int]
    fine: Sequence[int]
    ratios: Sequence[float]
    is_linear = True

    def reference(self, x: Tensor) -> Tensor:
        image = as_image(x)
        for dim, fine, ratio in zip((2, 3), self.fine, self.ratios, strict=True):
            coarse = image.shape[dim]
            steps = torch.arange(fine, device=x.device)
            places = ((steps - (fine - 1) / 2) / ratio + (coarse - 1) / 2).clamp(0, coarse - 1)
            pixels = image.movedim(1, 3)  # This copies whole pixels, which stay channels-last.
            low, high = (pixels.index_select(dim - 1, p.long()) for p in (places, places.ceil()))
            share = (places - places.floor()).to(x.dtype).view(-1, *[1] * (4 - dim))
            image = low.lerp(high, share).movedim(3, 1)
        return from_image(image, x.shape[2])

    def forward(self, inputs: Sequence, training: bool) -> tuple[Tensor, Sequence]:
        return kernels().upsample(channels_last(inputs[0]), self.fine, self.ratios, False), ()

    def backward(self, grad: Tensor, saved: Sequence, needed: Sequence[bool]) -> Gradients:
        return [kernels().upsample(channels_last(grad), self.coarse, self.ratios, True)]
