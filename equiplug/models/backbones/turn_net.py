"""A light backbone of steerable group convolutions."""

from collections.abc import Sequence

import torch.nn.functional as F
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...nn import SteerableGroupConv2d, SteerableLiftingConv2d
from ..features import Kind
from ..layers.blocks import Residual, group_block
from .staged import StagedNet


@MODELS.register_module()
class TurnNet(StagedNet):
    """Images (N, C, H, W) to orientation channels (N, C', G, H', W'), for ``CliffordPoolNeck``.

    Rotating the image by 90° rotates every map and rolls G by a quarter, at any image size.

    Args:
        widths: The channels of each stage. Stage i has stride ``2 ** (i + 2)``.
        orientations: G, a multiple of 4.

    The other arguments are ``CliffordNet``'s.
    """

    first_stride = 4

    def __init__(
        self,
        in_channels: int = 3,
        widths: Sequence[int] = (8, 16, 32),
        depths: Sequence[int] = (1, 2, 2),
        out_indices: Sequence[int] = (1, 2),
        orientations: int = 8,
        init_cfg: dict | None = None,
    ) -> None:
        if orientations % 4:
            raise ValueError(f"orientations must be a multiple of 4, not {orientations}")
        self.orientations = orientations
        output = Kind.ORIENTATIONS, orientations
        super().__init__(in_channels, widths, depths, out_indices, *output, init_cfg)

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        # Pad to a multiple of the stride, or one more, which the first layer takes up. Otherwise
        # every strided layer would blur to centre its windows, and accuracy would vary with size.
        stride = self.produces.strides[-1]
        top, left = ((-side % stride + 1) // 2 for side in x.shape[-2:])
        return super().forward(F.pad(x, [left, left, top, top]))

    def entry(self, in_channels: int, width: int, first: bool) -> nn.Module:
        conv, stride = (SteerableLiftingConv2d, 4) if first else (SteerableGroupConv2d, 2)
        block = group_block(conv, in_channels, width, 2 * stride, self.orientations, stride)
        # The norm returns a view, on which an in-place ReLU would copy its gradient twice.
        return block.append(nn.ReLU())

    def residual(self, width: int) -> nn.Module:
        block = group_block(SteerableGroupConv2d, width, width, 3, self.orientations)
        return nn.Sequential(Residual(block), nn.ReLU(inplace=True))
