"""Analysis in two steps, for a basis that treats every slice of a group axis alike."""

from dataclasses import dataclass, field

from torch import Tensor

from .layout import PIXEL_MAJOR
from .library import kernels
from .scratch import Slot, scratch
from .tiles import Tile, Windows
from .transform import analyse_definition


@dataclass(frozen=True)
class SliceWindows(Windows):
    """Applies a (T, 1, k, k) ``basis`` to each slice, then ``across``, (F, T x G, 1, 1), to all.

    The input is pixel-major, so its slices pass for channels and fill SIMD registers.
    """

    across: Tensor = field(kw_only=True)

    def definition(self, x: Tensor) -> Tensor:
        projections = super().definition(_as_channels(x))
        return analyse_definition(_as_slices(projections, x.shape[1]), self.across)

    def analyse(self, x: Tensor, tile: Tile) -> Tensor:
        projections = super().analyse(_as_channels(x), tile)
        features = scratch(Slot.FEATURES, x, tile.shape(x.shape[1], len(self.across)), PIXEL_MAJOR)
        kernels().analyse(_as_slices(projections, x.shape[1]), self.across, 1, features)
        return features

    def synthesise(self, features: Tensor, total: Tensor, tile: Tile) -> None:
        channels, slices = total.shape[1:3]
        shape = tile.shape(channels * slices, len(self.basis))
        projections = scratch(self.slot, total, shape, PIXEL_MAJOR)
        adjoint = self.across.transpose(0, 1).contiguous()
        kernels().analyse(features, adjoint, 1, _as_slices(projections, channels))
        super().synthesise(projections, _as_channels(total), tile)


def slice_windows(basis: Tensor, across: Tensor, stride: int, padding: int) -> SliceWindows:
    return SliceWindows(basis, stride, padding, PIXEL_MAJOR, Slot.PROJECTIONS, across=across)


def _as_channels(x: Tensor) -> Tensor:
    """(N, C, G, H, W) as (N, G x C, 1, H, W)."""
    return x.transpose(1, 2).flatten(1, 2).unsqueeze(2)


def _as_slices(x: Tensor, channels: int) -> Tensor:
    """(N, G x C, T, H, W) as (N, C, T x G, H, W)."""
    return x.unflatten(1, (-1, channels)).permute(0, 2, 3, 1, 4, 5).flatten(2, 3)
