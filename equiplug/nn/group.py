"""Normalisation and spatial pooling of (N, C, G, H, W) features. All commute with a roll of G."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops.checks import check_tensor
from ..ops.group_batch_norm import group_batch_norm
from ..ops.layout import PIXEL_MAJOR, as_image, from_image, split_axis
from ..ops.library import has_kernels

#: torch's batch norm is slow in training on channels that leave one of a few SIMD packs part empty.
_SLOW_WIDTHS = frozenset(width for width in range(32) if width % 8)
#: On fewer values it is still the faster, since it takes fewer calls.
_MANY_VALUES = 1 << 17


class GroupBatchNorm2d(nn.Module):
    """Batch normalisation with one mean, variance, scale and shift for all slices of a channel.

    It wraps a ``BatchNorm2d``, so tools that freeze or synchronise those find it.
    """

    def __init__(self, num_features: int, eps: float = 1e-5, momentum: float = 0.1) -> None:
        super().__init__()
        self.bn = nn.BatchNorm2d(num_features, eps, momentum)

    def forward(self, x: Tensor) -> Tensor:
        check_tensor(x, "x", "N", self.bn.num_features, "G", "H", "W")
        if self._trains_by_slice(x):
            return self._train_by_slice(x)
        # Each row is an image: on a batch of one, torch's backward pass takes a far slower path.
        rows = x.permute(PIXEL_MAJOR).contiguous().flatten(0, 1).permute(0, 3, 1, 2)
        return split_axis(self.bn(rows), 0, x.shape[0], x.shape[3]).permute(0, 2, 4, 1, 3)

    def _trains_by_slice(self, x: Tensor) -> bool:
        """The wrapped norm is passed over only if nobody has replaced, frozen or hooked it."""
        bn = self.bn
        if not (bn.training and x.is_cpu and has_kernels(x) and type(bn) is nn.BatchNorm2d):
            return False
        is_stock = bn.affine and bn.track_running_stats and bn.momentum is not None
        is_watched = bn._forward_hooks or bn._forward_pre_hooks or bn._backward_hooks
        pays = x.shape[1] in _SLOW_WIDTHS and x.shape[2] > 1 and x.numel() >= _MANY_VALUES
        is_precise = is_stock and x.dtype == bn.weight.dtype and x.element_size() >= 4
        return is_precise and pays and not is_watched

    def _train_by_slice(self, x: Tensor) -> Tensor:
        bn: Any = self.bn
        out, mean, variance = group_batch_norm(x, bn.weight, bn.bias, bn.eps)
        count = x.numel() // x.shape[1]
        with torch.no_grad():
            bn.running_mean.lerp_(mean, bn.momentum)
            bn.running_var.lerp_(variance * (count / (count - 1)), bn.momentum)
            bn.num_batches_tracked.add_(1)
        return out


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
