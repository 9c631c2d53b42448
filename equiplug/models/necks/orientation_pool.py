"""From orientation channels to vector fields."""

from collections.abc import Sequence
from dataclasses import replace

from mmengine.registry import MODELS
from torch import Tensor, nn

from ...nn import CliffordOrientationPool, VectorBatchNorm2d
from ..features import Consumer, Features, Kind, require_equal


@MODELS.register_module()
class CliffordPoolNeck(nn.Module, Consumer):
    """``CliffordOrientationPool`` and a batch norm on each (N, C, G, H, W) map."""

    def __init__(
        self,
        in_channels: Sequence[int],
        out_channels: int,
        orientations: int = 16,
        refine: str = "parabola",
    ) -> None:
        super().__init__()
        self.in_channels, self.out_channels = tuple(in_channels), out_channels
        self.orientations = orientations
        self.pools = nn.ModuleList(
            nn.Sequential(
                CliffordOrientationPool(channels, out_channels, orientations, refine),
                VectorBatchNorm2d(out_channels),
            )
            for channels in in_channels
        )

    def accept(self, features: Features) -> Features:
        features.require(self, Kind.ORIENTATIONS)
        require_equal(self, "orientations", self.orientations, features.components)
        require_equal(self, "in_channels", self.in_channels, features.channels)
        channels = (self.out_channels,) * len(self.in_channels)
        return replace(features, kind=Kind.VECTORS, components=2, channels=channels)

    def forward(self, maps: Sequence[Tensor]) -> tuple[Tensor, ...]:
        return tuple(pool(x) for pool, x in zip(self.pools, maps, strict=True))
