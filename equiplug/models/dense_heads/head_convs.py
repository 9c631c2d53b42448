"""The convolutions of the oriented dense head. Each level gives (N, scalars + 6, H, W).

The last six channels are three vectors: two that rotate with the image, and an axis, which rotates
twice as fast.
"""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from ...nn import GroupBatchNorm2d, SteerableGroupConv2d
from ...ops import analyse
from ...ops.fused.stencil import stencil
from ...ops.polar import direction_basis, directions
from ..layers.blocks import group_block

VECTORS = 3


def _apply(layers: nn.Sequential, maps: Sequence[Tensor], joint_norm: bool) -> Sequence[Tensor]:
    """The layers on each level. With ``joint_norm`` a batch norm sees all levels at once."""
    for layer in layers:
        if joint_norm and layer.training and isinstance(layer, GroupBatchNorm2d | nn.BatchNorm2d):
            points = [x.flatten(-2) for x in maps]
            row = layer(torch.cat(points, dim=-1).unsqueeze(-2))
            parts = row.split([x.shape[-1] for x in points], dim=-1)
            maps = [part.reshape(x.shape) for part, x in zip(parts, maps, strict=True)]
        else:
            maps = [layer(x) for x in maps]
    return maps


class SteerableHeadConvs(nn.Module):
    """Takes vector fields, and first spreads them over ``orientations`` rectified directions.

    A car looks alike from both ends, so plain vectors cancel at its centre. Rectified directions
    do not: their frequency 2 is the axis, and their mean an invariant.
    """

    def __init__(
        self, in_channels: int, channels: int, depth: int, scalars: int, orientations: int
    ) -> None:
        super().__init__()
        self.orientations, self.layers = orientations, nn.Sequential()
        for _ in range(depth):
            self.layers += group_block(SteerableGroupConv2d, in_channels, channels, 3, orientations)
            self.layers.append(nn.ReLU())
            in_channels = channels
        self.scalars = nn.Conv2d(in_channels, scalars, 1)
        #: Complex weights: for two vectors from frequency 1, and for the axis from frequency 2.
        self.weight = nn.Parameter(torch.randn(VECTORS, in_channels, 2) / in_channels)

    def forward(self, maps: Sequence[Tensor], joint_norm: bool) -> list[Tensor]:
        spread = stencil(direction_basis, self.orientations, like=maps[0])
        rectified = [analyse(x, spread).relu() for x in maps]
        return [self._predict(x) for x in _apply(self.layers, rectified, joint_norm)]

    def _predict(self, x: Tensor) -> Tensor:
        spectrum = analyse(x, stencil(_spectrum, self.orientations, like=x))
        mean, first, second = spectrum.split([1, 2, 2], dim=2)
        vectors = _complex_mix(self.weight[:2], first), _complex_mix(self.weight[2:], second)
        return torch.cat([self.scalars(mean.squeeze(2)), *vectors], dim=1)


def _spectrum(count: int) -> Tensor:
    waves = directions(count)
    doubled = waves[2 * torch.arange(count) % count]
    return (
        torch.cat([torch.ones(count, 1) / 2, waves, doubled], dim=1).T[..., None, None] * 2 / count
    )


def _complex_mix(weight: Tensor, x: Tensor) -> Tensor:
    real, imaginary = weight.unbind(2)
    matrix = torch.stack([torch.stack([real, -imaginary], 2), torch.stack([imaginary, real], 2)], 1)
    return torch.einsum("opcq,ncqhw->nophw", matrix, x).flatten(1, 2)


class PlainHeadConvs(nn.Module):
    """Takes stock features, and is not equivariant."""

    def __init__(self, in_channels: int, channels: int, depth: int, scalars: int) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for _ in range(depth):
            conv = nn.Conv2d(in_channels, channels, 3, padding=1, bias=False)
            self.layers += nn.Sequential(conv, nn.BatchNorm2d(channels), nn.ReLU())
            in_channels = channels
        self.scalars = nn.Conv2d(in_channels, scalars, 1)
        self.vectors = nn.Conv2d(in_channels, 2 * VECTORS, 1)

    def forward(self, maps: Sequence[Tensor], joint_norm: bool) -> list[Tensor]:
        maps = _apply(self.layers, maps, joint_norm)
        return [torch.cat([self.scalars(x), self.vectors(x)], dim=1) for x in maps]
