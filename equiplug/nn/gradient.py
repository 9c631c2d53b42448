"""The vector field that RotEqNet takes for an image."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops.checks import check_tensor


class ImageGradient(nn.Module):
    """Maps (N, C, H, W) to (N, C, 2, H, W), each channel's slope by Sobel's 3x3 filters.

    Rotating the image by 90° rotates the grid and the vectors. The border is repeated, so a
    constant image gives exactly zero.
    """

    def forward(self, x: Tensor) -> Tensor:
        check_tensor(x, "x", "N", "C", "H", "W")
        x = F.pad(x, [1] * 4, mode="replicate")
        return torch.stack([_slope(x), _slope(x.mT).mT], dim=2)


def _slope(x: Tensor) -> Tensor:
    rise = x[..., 2:] - x[..., :-2]
    return (rise[..., :-2, :] + rise[..., 2:, :] + 2 * rise[..., 1:-1, :]) / 8
