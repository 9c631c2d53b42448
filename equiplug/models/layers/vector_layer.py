"""One layer of RotEqNet, with any of the three ways to pool orientations."""

from collections import OrderedDict
from functools import partial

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

#: Each op's convolution, and the batch norm that Georgiou found best for it.
_OPS: dict[str, tuple] = {
    "mp": (RotConv2d, MagnitudeBatchNorm2d),
    "cc": (partial(CliffordConv2d, rectify=True), VectorBatchNorm2d),
    "steerable": (SteerableCliffordConv2d, VectorBatchNorm2d),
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
