"""Spatial pooling of (N, C, 2, H, W) vector fields, which commutes with a quarter turn."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops.checks import check_covers, check_int, check_tensor
from .grid import average, centred_window
from .vector import squared_lengths


class _VectorPool(nn.Module):
    def __init__(self, kernel_size: int, stride: int | None = None) -> None:
        super().__init__()
        self.kernel_size, self.stride = kernel_size, kernel_size if stride is None else stride
        check_int(self.kernel_size, "kernel_size")
        check_int(self.stride, "stride")

    def _window(self, x: Tensor) -> tuple[int, int]:
        check_tensor(x, "x", "N", "C", 2, "H", "W")
        check_covers(x, [self.kernel_size] * 2)
        return centred_window(x, self.kernel_size, self.stride)

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}, stride={self.stride}"


class VectorAvgPool2d(_VectorPool):
    """The mean vector of each window. Windows grow by what the stride would leave out."""

    def forward(self, x: Tensor) -> Tensor:
        return average(x, self._window(x), self.stride)


class VectorMaxPool2d(_VectorPool):
    """The longest vector of each window. Windows grow by what the stride would leave out.

    Vectors within 1% of the longest are blended, because choosing among ties, as on a
    symmetric patch, would favour one direction.
    """

    def forward(self, x: Tensor) -> Tensor:
        window = self._window(x)
        squared = squared_lengths(x)
        longest = F.max_pool2d(squared.squeeze(2), window, self.stride).unsqueeze(2)
        floor = 0.98 * longest
        total, weights = torch.zeros(()), torch.zeros(())
        for vectors, lengths in zip(
            self._taps(x, window), self._taps(squared, window), strict=True
        ):
            weight = (lengths - floor).relu()
            total, weights = total + weight * vectors, weights + weight
        return (total / weights.masked_fill(weights < 1e-18, torch.inf)).to(x.dtype)

    def _taps(self, x: Tensor, window: tuple[int, int]) -> list[Tensor]:
        rows, columns = x.shape[3] - window[0] + 1, x.shape[4] - window[1] + 1
        return [
            x[..., i : i + rows : self.stride, j : j + columns : self.stride]
            for i in range(window[0])
            for j in range(window[1])
        ]
