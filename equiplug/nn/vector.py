"""Normalisation, activation and pooling of (N, C, 2, H, W) vector fields.

Each decides by lengths alone, so all commute with a quarter turn of the field.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops.checks import check_covers, check_int, check_tensor, match_weight
from ..ops.constants import table_dtype
from .grid import average, centred_window


def _squared_lengths(x: Tensor) -> Tensor:
    along_x, along_y = x.to(table_dtype(x.dtype)).split(1, dim=2)
    return torch.addcmul(along_x * along_x, along_y, along_y)


def vector_lengths(x: Tensor) -> Tensor:
    """(N, C, 2, H, W) to (N, C, H, W) scalars. A zero vector gets a zero gradient."""
    check_tensor(x, "x", "N", "C", 2, "H", "W")
    squared = _squared_lengths(x).squeeze(2)
    zero = squared == 0
    return squared.masked_fill(zero, 1).sqrt().masked_fill(zero, 0).to(x.dtype)


class VectorBatchNorm2d(nn.Module):
    """Rescales each channel to a learned root-mean-square length. A shift has a direction."""

    running_var: Tensor

    def __init__(self, num_features: int, eps: float = 1e-5, momentum: float = 0.1) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.weight = nn.Parameter(torch.ones(num_features))
        self.register_buffer("running_var", torch.ones(num_features))

    def forward(self, x: Tensor) -> Tensor:
        check_tensor(x, "x", "N", self.num_features, 2, "H", "W")
        x = match_weight(x, self.weight)
        variance = self.running_var
        if self.training and x.numel():
            variance = _squared_lengths(x).mean(dim=(0, 2, 3, 4))
            self.running_var.lerp_(variance.detach().to(self.running_var.dtype), self.momentum)
        scale = self.weight * (variance + self.eps).rsqrt()
        return x * scale.to(x.dtype).view(-1, 1, 1, 1)

    def extra_repr(self) -> str:
        return f"{self.num_features}, eps={self.eps}, momentum={self.momentum}"


class VectorReLU(nn.Module):
    """Shortens each vector by its channel's learned threshold, down to zero."""

    def __init__(self, num_features: int, threshold: float = 0.1) -> None:
        super().__init__()
        self.threshold = nn.Parameter(torch.full((num_features,), float(threshold)))

    def forward(self, x: Tensor) -> Tensor:
        check_tensor(x, "x", "N", len(self.threshold), 2, "H", "W")
        x = match_weight(x, self.threshold)
        lengths = vector_lengths(x).unsqueeze(2)
        return x * (
            (lengths - self.threshold.abs().view(-1, 1, 1, 1)).relu() / lengths.clamp(min=1e-12)
        )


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
        squared = _squared_lengths(x)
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
