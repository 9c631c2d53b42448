"""Normalisation, activation and dropout of (N, C, 2, H, W) vector fields.

Each depends on lengths alone, so all commute with a rotation of the field by 90°.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ..ops.checks import check_int, check_tensor, match_weight
from ..ops.constants import table_dtype
from ..ops.vector_norm import rescale, vector_norm
from ..ops.vectors import lengths, set_lengths


def vector_lengths(x: Tensor) -> Tensor:
    """Maps (N, C, 2, H, W) to (N, C, H, W) lengths. A zero vector gets a zero gradient."""
    check_tensor(x, "x", "N", "C", 2, "H", "W")
    return lengths(x)


class VectorBatchNorm2d(nn.Module):
    """Rescales each channel to a learned RMS length. A bias would favour one direction."""

    running_var: Tensor

    def __init__(self, num_features: int, eps: float = 1e-5, momentum: float = 0.1) -> None:
        super().__init__()
        self.num_features, self.eps, self.momentum = num_features, eps, momentum
        self.weight = nn.Parameter(torch.ones(num_features))
        self.register_buffer("running_var", torch.ones(num_features))

    def forward(self, x: Tensor) -> Tensor:
        check_tensor(x, "x", "N", self.num_features, 2, "H", "W")
        x = match_weight(x, self.weight)
        if not (self.training and x.numel()):
            return rescale(x, self.weight, self.running_var, self.eps)
        out, variance = vector_norm(x, self.weight, self.eps)
        self.running_var.lerp_(variance.to(self.running_var.dtype), self.momentum)
        return out

    def extra_repr(self) -> str:
        return f"{self.num_features}, eps={self.eps}, momentum={self.momentum}"


class MagnitudeBatchNorm2d(nn.Module):
    """Batch-normalises the vectors' lengths, and applies a ReLU, since a length has no sign.

    A zero vector has no direction to grow in, and stays zero. It wraps a ``BatchNorm2d``, so
    tools that freeze or synchronise those find it.
    """

    def __init__(self, num_features: int, eps: float = 1e-5, momentum: float = 0.1) -> None:
        super().__init__()
        self.bn = nn.BatchNorm2d(num_features, eps, momentum)

    def forward(self, x: Tensor) -> Tensor:
        check_tensor(x, "x", "N", self.bn.num_features, 2, "H", "W")
        x = match_weight(x, self.bn.weight)
        return set_lengths(x, self.bn(lengths(x)))


class WindowNorm2d(nn.Module):
    """Scales each image so that the mean square norm of its windows is one (Georgiou's Eq. 5.11).

    Given the next layer's ``kernel_size``, it makes that layer's threshold mean the same on
    every image. A blank image stays blank.
    """

    def __init__(self, kernel_size: int, eps: float = 1e-12) -> None:
        super().__init__()
        check_int(kernel_size, "kernel_size")
        self.kernel_size, self.eps = kernel_size, eps

    def forward(self, x: Tensor) -> Tensor:
        check_tensor(x, "x", "N", "C", 2, "H", "W")
        # vector_norm would give a blank image a second derivative of NaN.
        squared_norms = x.to(table_dtype(x.dtype)).square().sum(dim=(1, 2, 3, 4), keepdim=True)
        share = self.kernel_size**2 / (x.shape[3] * x.shape[4])
        return x * (share * squared_norms + self.eps).rsqrt().to(x.dtype)

    def extra_repr(self) -> str:
        return f"kernel_size={self.kernel_size}"


class VectorReLU(nn.Module):
    """Shortens each vector by its channel's learned threshold, down to zero."""

    def __init__(self, num_features: int, threshold: float = 0.1) -> None:
        super().__init__()
        self.threshold = nn.Parameter(torch.full((num_features,), float(threshold)))

    def forward(self, x: Tensor) -> Tensor:
        check_tensor(x, "x", "N", len(self.threshold), 2, "H", "W")
        x = match_weight(x, self.threshold)
        return set_lengths(x, lengths(x) - self.threshold.abs().view(-1, 1, 1))


class VectorDropout(nn.Module):
    """In training, zeroes whole vectors with probability ``p`` and scales the others up."""

    def __init__(self, p: float = 0.5) -> None:
        super().__init__()
        if not 0 <= p <= 1:
            raise ValueError(f"p must be a probability, not {p}")
        self.p = p

    def forward(self, x: Tensor) -> Tensor:
        check_tensor(x, "x", "N", "C", 2, "H", "W")
        return x * F.dropout(torch.ones_like(x[:, :, :1]), self.p) if self.training else x

    def extra_repr(self) -> str:
        return f"p={self.p}"
