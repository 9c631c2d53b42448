"""RotEqNet and SFCNN, as Georgiou builds them. The defaults are those of his Table 5.1."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...nn import (
    GroupBatchNorm2d,
    ImageGradient,
    SteerableGroupConv2d,
    SteerableLiftingConv2d,
    VectorMaxPool2d,
)
from ...nn.grid import BlurPool2d, CentredMaxPool2d
from ..features import Features, Kind, RotationBackbone
from ..layers.vector_layer import VectorLayer

_KERNEL_SIZES, _PADDINGS, _POOL_AFTER = (9, 7, 7, 7, 7, 5), (0, 3, 3, 3, 3, 0), (2, 4)


class _TableRow(NamedTuple):
    shape: tuple[int, int, int, int]  # input channels, output channels, kernel size, padding
    pooled: bool
    dropout: float


def _rows(
    in_channels: int,
    widths: Sequence[int],
    kernel_sizes: Sequence[int],
    paddings: Sequence[int],
    pool_after: Sequence[int],
    hidden: Sequence[int],
    dropout: float,
) -> Iterator[_TableRow]:
    if not 0 < len(widths) == len(kernel_sizes) == len(paddings):
        raise ValueError(
            f"widths {widths}, kernel_sizes {kernel_sizes} and paddings {paddings} must each have "
            "one entry for every layer"
        )
    if not set(pool_after) <= set(range(1, len(widths) + 1)):
        raise ValueError(f"pool_after must name layers from 1 to {len(widths)}, not {pool_after}")
    shapes = zip([in_channels, *widths], widths, kernel_sizes, paddings, strict=False)
    for number, shape in enumerate(shapes, start=1):
        yield _TableRow(shape, number in pool_after, 0)
    for pair in zip([widths[-1], *hidden], hidden, strict=False):
        yield _TableRow((*pair, 1, 0), False, dropout)


@MODELS.register_module()
class RotEqNet(BaseModule, RotationBackbone):
    """Marcos et al.'s network on the image's gradient: (N, C, H, W) to one vector field.

    Rotating the image by 90 degrees rotates the field's grid and vectors, at any image size.

    Args:
        op: How each layer pools orientations: ``"mp"`` (``RotConv2d``), ``"cc"``
            (``CliffordConv2d``) or ``"steerable"`` (``SteerableCliffordConv2d``).
        pool_after: Which layers, counted from 1, are followed by 2x2 spatial pooling.
        hidden: The widths of 1x1 layers at the end, as in the "Full" networks.
        dropout: The dropout probability before each hidden layer.
        bins: The number of orientations in training.
        test_bins: The number of orientations in evaluation.
        blur: Whether spatial pooling blurs instead of taking the longest vector. That vector's
            direction jumps when another overtakes it, which slows learning.
    """

    def __init__(
        self,
        op: str = "cc",
        in_channels: int = 1,
        widths: Sequence[int] = (16, 32, 36, 36, 64, 96),
        kernel_sizes: Sequence[int] = _KERNEL_SIZES,
        paddings: Sequence[int] = _PADDINGS,
        pool_after: Sequence[int] = _POOL_AFTER,
        hidden: Sequence[int] = (),
        dropout: float = 0,
        bins: int = 16,
        test_bins: int = 32,
        init_cfg: dict | None = None,
        blur: bool = False,
    ) -> None:
        super().__init__(init_cfg)
        self.layers = nn.Sequential(ImageGradient())
        for row in _rows(in_channels, widths, kernel_sizes, paddings, pool_after, hidden, dropout):
            self.layers.append(VectorLayer(op, *row.shape, bins, test_bins, row.dropout))
            if row.pooled:
                self.layers.append(BlurPool2d() if blur else VectorMaxPool2d(2))
        self.produces = Features(Kind.VECTORS, 2, (row.shape[1],), (2 ** len(set(pool_after)),))

    def forward(self, images: Tensor) -> tuple[Tensor]:
        return (self.layers(images),)


@MODELS.register_module()
class SFCNN(BaseModule, RotationBackbone):
    """Weiler et al.'s steerable filter CNN: (N, C, H, W) to one (N, C', G, H', W') map.

    Rotating the image by 90 degrees rotates the map and rolls G by a quarter, at any image size.
    The other arguments are those of :class:`RotEqNet`.

    Args:
        orientations: The number of orientations, G.
        blur: Whether spatial pooling blurs instead of taking the maximum.
        pool_dropout: The dropout probability after each pooling. Like ``blur``, it keeps a network
            that trains on upright images from learning where the pixel grid's axes lie.
    """

    def __init__(
        self,
        orientations: int = 16,
        in_channels: int = 1,
        widths: Sequence[int] = (24, 32, 36, 36, 64, 96),
        kernel_sizes: Sequence[int] = _KERNEL_SIZES,
        paddings: Sequence[int] = _PADDINGS,
        pool_after: Sequence[int] = _POOL_AFTER,
        hidden: Sequence[int] = (),
        dropout: float = 0,
        blur: bool = False,
        pool_dropout: float = 0,
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        self.layers = nn.Sequential()
        for row in _rows(in_channels, widths, kernel_sizes, paddings, pool_after, hidden, dropout):
            conv = SteerableGroupConv2d if self.layers else SteerableLiftingConv2d
            layer = nn.Sequential(
                nn.Dropout(row.dropout),
                conv(*row.shape, orientations, bias=False),
                GroupBatchNorm2d(row.shape[1]),
                nn.ReLU(),
            )
            if row.pooled:
                layer.append(BlurPool2d() if blur else CentredMaxPool2d(2))
                layer.append(nn.Dropout(pool_dropout))
            self.layers.append(layer)
        stride = 2 ** len(set(pool_after))
        self.produces = Features(Kind.ORIENTATIONS, orientations, (row.shape[1],), (stride,))

    def forward(self, images: Tensor) -> tuple[Tensor]:
        return (self.layers(images),)
