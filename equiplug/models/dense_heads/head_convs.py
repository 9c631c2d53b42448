"""The convolutions of the oriented dense head. Each level gives (N, scalars + 6, H, W).

The last six channels are three vectors: two that rotate with the image, and an axis, which rotates
twice as fast.
"""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...nn import SteerableGroupConv2d
from ...ops import analyse
from ...ops.constants import constant, table_dtype
from ...ops.fused.stencil import stencil
from ...ops.layout import PIXEL_MAJOR
from ...ops.polar import direction_basis, directions
from ..layers.blocks import group_block

VECTORS = 3


def _join(maps: Sequence[Tensor]) -> Tensor:
    """The points of (N, C, H, W) or (N, C, G, H, W) maps as the rows of one (n, ..., C) table."""
    order = PIXEL_MAJOR if maps[0].dim() == 5 else (0, 2, 3, 1)
    return torch.cat([x.permute(order).flatten(0, 2) for x in maps])


def _as_map(rows: Tensor, *shape: int) -> Tensor:
    """Inverts :func:`_join` for one map with these N, H and W."""
    order = (0, 4, 3, 1, 2) if rows.dim() == 3 else (0, 3, 1, 2)
    return rows.view(*shape, *rows.shape[1:]).permute(order)


def _split(table: Tensor, like: Sequence[Tensor]) -> list[Tensor]:
    """Inverts :func:`_join`."""
    shapes = [(x.shape[0], *x.shape[-2:]) for x in like]
    parts = table.split([n * h * w for n, h, w in shapes])
    return [_as_map(rows, *shape) for rows, shape in zip(parts, shapes, strict=True)]


def _apply(layers: nn.Sequential, maps: Sequence[Tensor], joint_norm: bool) -> Sequence[Tensor]:
    """Convolutions, norms and ReLUs in turn. With ``joint_norm`` a norm sees all levels at once."""
    for conv, norm, relu in zip(*[iter(layers)] * 3, strict=True):
        maps = [conv(x) for x in maps]
        if joint_norm and norm.training:
            column = _as_map(_join(maps), -1, 1, 1)
            maps = _split(_join([relu(norm(column))]), maps)
        else:
            maps = [relu(norm(x)) for x in maps]
    return maps


def _predict(maps: Sequence[Tensor], weight: Tensor, bias: Tensor) -> list[Tensor]:
    """Applies one linear map at every point of all levels, in float32 at least."""
    table = _join(maps).flatten(1)
    dtype = table_dtype(table.dtype)
    with torch.autocast("cpu" if table.is_meta else table.device.type, enabled=False):
        return _split(F.linear(table.to(dtype), weight.to(dtype), bias.to(dtype)), maps)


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
        self.scalars: Any = nn.Conv2d(in_channels, scalars, 1)
        #: Complex weights: for two vectors from frequency 1, and for the axis from frequency 2.
        self.weight = nn.Parameter(torch.randn(VECTORS, in_channels, 2) / in_channels)

    def forward(self, maps: Sequence[Tensor], joint_norm: bool) -> list[Tensor]:
        spread = stencil(direction_basis, self.orientations, like=maps[0])
        rectified = [analyse(x, spread).relu() for x in maps]
        count, table = self.orientations, constant(_readout, self.orientations, like=self.weight)
        scalars = self.scalars.weight.flatten(1).repeat(1, count) / count
        vectors = (table[..., None] * self.weight.transpose(1, 2)[:, :, None, None]).sum(dim=1)
        weight = torch.cat([scalars, vectors.reshape(2 * VECTORS, -1)])
        bias = F.pad(self.scalars.bias, (0, 2 * VECTORS))
        return _predict(_apply(self.layers, rectified, joint_norm), weight, bias)


def _readout(count: int) -> Tensor:
    """(VECTORS, 2, 2, G): a slice's share of x and y, for a weight of 1 and for one of i."""
    waves = directions(count) * 2 / count
    x, y = torch.stack([waves, waves, waves[2 * torch.arange(count) % count]]).unbind(2)
    return torch.stack([torch.stack([x, y], dim=1), torch.stack([-y, x], dim=1)], dim=1)


class PlainHeadConvs(nn.Module):
    """Takes stock features, and is not equivariant."""

    def __init__(self, in_channels: int, channels: int, depth: int, scalars: int) -> None:
        super().__init__()
        self.layers = nn.Sequential()
        for _ in range(depth):
            conv = nn.Conv2d(in_channels, channels, 3, padding=1, bias=False)
            self.layers += nn.Sequential(conv, nn.BatchNorm2d(channels), nn.ReLU())
            in_channels = channels
        self.scalars: Any = nn.Conv2d(in_channels, scalars, 1)
        self.vectors: Any = nn.Conv2d(in_channels, 2 * VECTORS, 1)

    def forward(self, maps: Sequence[Tensor], joint_norm: bool) -> list[Tensor]:
        weight = torch.cat([self.scalars.weight, self.vectors.weight]).flatten(1)
        bias = torch.cat([self.scalars.bias, self.vectors.bias])
        return _predict(_apply(self.layers, maps, joint_norm), weight, bias)
