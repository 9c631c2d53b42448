"""Normalisation and spatial pooling of (N, C, G, H, W) features. All commute with a roll of G."""

import torch.nn.functional as F
from torch import Tensor, nn

from ..ops.checks import check_tensor
from ..ops.layout import PIXEL_MAJOR, as_image, from_image, split_axis


class GroupBatchNorm2d(nn.Module):
    """Batch normalisation with one mean, variance, scale and shift for all slices of a channel.

    It wraps a ``BatchNorm2d``, so tools that freeze or synchronise those find it.
    """

    def __init__(self, num_features: int, eps: float = 1e-5, momentum: float = 0.1) -> None:
        super().__init__()
        self.bn = nn.BatchNorm2d(num_features, eps, momentum)

    def forward(self, x: Tensor) -> Tensor:
        check_tensor(x, "x", "N", self.bn.num_features, "G", "H", "W")
        # Each row is an image: on a batch of one, torch's backward pass takes a far slower path.
        rows = x.permute(PIXEL_MAJOR).contiguous().flatten(0, 1).permute(0, 3, 1, 2)
        return split_axis(self.bn(rows), 0, x.shape[0], x.shape[3]).permute(0, 2, 4, 1, 3)


class GroupMaxPool2d(nn.Module):
    """``torch.nn.MaxPool2d`` on each slice of (N, C, G, H, W)."""

    def __init__(self, kernel_size: int, stride: int | None = None, padding: int = 0) -> None:
        super().__init__()
        self.kernel_size, self.stride, self.padding = kernel_size, stride or kernel_size, padding

    def forward(self, x: Tensor) -> Tensor:
        check_tensor(x, "x", "N", "C", "G", "H", "W")
        pooled = F.max_pool2d(as_image(x), self.kernel_size, self.stride, self.padding)
        return from_image(pooled, x.shape[2])

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}, padding={self.padding}"
