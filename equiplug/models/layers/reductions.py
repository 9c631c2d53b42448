"""The ways to drop the group axis."""

from torch import Tensor, nn

from ...nn import GroupCosetAvgPool, GroupCosetMaxPool
from ...ops.layout import as_image

COSET_POOLS = {"coset_max": GroupCosetMaxPool, "coset_avg": GroupCosetAvgPool}
REDUCTIONS = (*COSET_POOLS, "conv")


class ConvOverGroup(nn.Module):
    """(N, C, G, H, W) to (N, C, H, W) by a learned mix of all slices: it can tell hues apart."""

    def __init__(self, channels: int, rotations: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(channels * rotations, channels, 1)

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(as_image(x))


def group_reduction(pooling: str, channels: int, rotations: int) -> nn.Module:
    if pooling not in REDUCTIONS:
        raise ValueError(f"pooling must be one of {', '.join(REDUCTIONS)}, not {pooling!r}")
    return ConvOverGroup(channels, rotations) if pooling == "conv" else COSET_POOLS[pooling]()
