"""A feature pyramid that keeps the group axis."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mmdet.models import FPN
from mmengine.registry import MODELS
from torch import Tensor

from ...nn.plain import use_winograd
from ...ops.checks import check_int, check_tensor
from ...ops.layout import from_batch, to_batch
from ..features import Consumer, Features, Kind, require_equal
from ..layers.slices import mix_slices


@MODELS.register_module()
class ColorFPN(FPN, Consumer):
    """MMDetection's ``FPN``, with its arguments, on (N, C, G, H, W) maps. Commutes with a G roll.

    Args:
        rotations: The size of G.
        mix: Whether its convolutions are CEConv, or treat each slice alone.
    """

    def __init__(
        self,
        in_channels: Sequence[int],
        out_channels: int,
        num_outs: int,
        rotations: int = 3,
        mix: bool = True,
        **kwargs: Any,
    ) -> None:
        check_int(rotations, "rotations", minimum=2)
        super().__init__(list(in_channels), out_channels, num_outs, **kwargs)
        self.rotations = rotations
        if mix:
            mix_slices(self, rotations)
        use_winograd(self)

    def accept(self, features: Features) -> Features:
        features.require(self, Kind.GROUP)
        require_equal(self, "rotations", self.rotations, features.components)
        require_equal(self, "in_channels", tuple(self.in_channels), features.channels)
        strides = features.strides[self.start_level : self.backbone_end_level]
        strides += tuple(strides[-1] << (i + 1) for i in range(self.num_outs - len(strides)))
        return replace(features, channels=(self.out_channels,) * self.num_outs, strides=strides)

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, ...]:
        for x in maps:
            check_tensor(x, "each map", "N", "C", self.rotations, "H", "W")
        levels = super().forward([to_batch(x) for x in maps])
        return tuple(from_batch(level, self.rotations) for level in levels)
