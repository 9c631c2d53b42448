"""A feature pyramid of vector fields."""

from collections.abc import Sequence
from dataclasses import replace

from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...nn.grid import upsample
from ..features import Consumer, Features, Kind, require_equal
from ..layers.blocks import clifford_block


@MODELS.register_module()
class CliffordFPN(BaseModule, Consumer):
    """Vector fields of ``in_channels``, finest first, to as many of ``out_channels``.

    Rotating the inputs by 90° rotates the outputs, at any size.
    """

    def __init__(
        self, in_channels: Sequence[int], out_channels: int, init_cfg: dict | None = None
    ) -> None:
        super().__init__(init_cfg)
        self.in_channels, self.out_channels = tuple(in_channels), out_channels
        self.laterals = nn.ModuleList(clifford_block(c, out_channels, 1) for c in in_channels)
        self.outputs = nn.ModuleList(
            clifford_block(out_channels, out_channels, 3) for _ in in_channels
        )

    def accept(self, features: Features) -> Features:
        features.require(self, Kind.VECTORS)
        require_equal(self, "in_channels", self.in_channels, features.channels)
        return replace(features, channels=(self.out_channels,) * len(self.in_channels))

    def forward(self, fields: Sequence[Tensor]) -> tuple[Tensor, ...]:
        levels = [lateral(field) for lateral, field in zip(self.laterals, fields, strict=True)]
        for fine in reversed(range(len(levels) - 1)):
            levels[fine] = levels[fine] + upsample(levels[fine + 1], levels[fine].shape[3:])
        return tuple(output(level) for output, level in zip(self.outputs, levels, strict=True))
