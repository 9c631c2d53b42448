"""One layer of RotEqNet, with any of the three ways to pool orientations."""

from collections import OrderedDict
from functools import partial

import torch
from torch import nn

from ...nn import (
    CliffordConv2d,
    MagnitudeBatchNorm2d,
    RotConv2d,
    SteerableCliffordConv2d,
    VectorBatchNorm2d,
    VectorDropout,
    WindowNorm2d,
)
from ...ops.polar import check_bins


def _magnitude_norm(channels: int) -> MagnitudeBatchNorm2d:
    """Starts with a shift, since without one the ReLU would erase half of every layer's vectors."""
    norm = MagnitudeBatchNorm2d(channels)
    nn.init.constant_(norm.bn.bias, 1.5)
    return norm


def _smooth_steerable(*args: int) -> SteerableCliffordConv2d:
    """Starts with mostly low harmonics, or the gradient would grow severalfold with each layer."""
    conv = SteerableCliffordConv2d(*args)  # type: ignore[arg-type]
    damping = torch.tensor([[1 / (1 + term.harmonic**2)] for term in conv.basis.terms])
    conv.weight.data *= damping / damping.square().mean().sqrt()
    return conv


#: Each op's convolution, and the batch norm that Georgiou found best for it.
_OPS: dict[str, tuple] = {
    "mp": (RotConv2d, _magnitude_norm),
    "cc": (partial(CliffordConv2d, rectify=True), VectorBatchNorm2d),
    "steerable": (_smooth_steerable, VectorBatchNorm2d),
}


class VectorLayer(nn.Sequential):
    """Dropout, window norm, convolution and batch norm. Evaluation uses ``test_bins``."""

    def __init__(
        self,
        op: str,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        padding: int,
        bins: int,
        test_bins: int,
        dropout: float,
    ) -> None:
        if op not in _OPS:
            raise ValueError(f"op must be one of {', '.join(_OPS)}, not {op!r}")
        check_bins(test_bins, "test_bins")
        conv, norm = _OPS[op]
        layers = OrderedDict(
            dropout=VectorDropout(dropout) if dropout else nn.Identity(),
            window=WindowNorm2d(kernel_size),
            conv=conv(in_channels, out_channels, kernel_size, padding, bins),
            norm=norm(out_channels),
        )
        super().__init__(layers)
        self.bins, self.test_bins = bins, test_bins

    def train(self, mode: bool = True) -> "VectorLayer":
        self.conv.bins = self.bins if mode else self.test_bins  # type: ignore[union-attr]
        return super().train(mode)
