"""A backbone of steerable Clifford convolutions."""

from collections.abc import Sequence

from mmengine.registry import MODELS
from torch import nn

from ..features import Kind
from ..layers.blocks import Residual, clifford_block
from .staged import StagedNet


@MODELS.register_module()
class CliffordNet(StagedNet):
    """Images (N, C, H, W) to vector fields (N, C', 2, H', W'), one for each output stage.

    Rotating the image by 90° rotates every field's grid and vectors, at any image size.

    Args:
        in_channels: 3 for colour, 1 for grey or thermal images.
        widths: The channels of each stage. Stage i has stride ``2 ** (i + 1)``.
        depths: How many residual 3x3 layers follow the strided layer of each stage.
        out_indices: The stages to put out, in rising order.
    """

    first_stride = 2

    def __init__(
        self,
        in_channels: int = 3,
        widths: Sequence[int] = (8, 16, 32, 48),
        depths: Sequence[int] = (0, 1, 2, 2),
        out_indices: Sequence[int] = (1, 2, 3),
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(in_channels, widths, depths, out_indices, Kind.VECTORS, 2, init_cfg)

    def entry(self, in_channels: int, width: int, first: bool) -> nn.Module:
        if first:
            return clifford_block(in_channels, width, 6, stride=2, in_frequency=0)
        return clifford_block(in_channels, width, 4, stride=2)

    def residual(self, width: int) -> nn.Module:
        return Residual(clifford_block(width, width, 3))
