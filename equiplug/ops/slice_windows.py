"""Analysis in steps, for a basis that treats every slice of a group axis alike."""

import functools
from dataclasses import dataclass, field

from torch import Tensor

from .layout import PIXEL_MAJOR, laid_out_like
from .library import kernels
from .scratch import Slot, scratch
from .tiles import Tile, Windows
from .transform import analyse_definition


@dataclass(frozen=True)
class SliceWindows(Windows):
    """Three bases in turn, which together have far fewer terms than their product.

    ``spectrum``, (G, G, 1, 1), maps each pixel's slices. ``basis``, (T, 1, k, k), projects each
    slice alone. ``across``, (F, T x G, 1, 1), maps a window's projections to its features.
    """

    spectrum: Tensor = field(kw_only=True)
    across: Tensor = field(kw_only=True)

    def definition(self, x: Tensor) -> Tensor:
        projections = super().definition(_as_channels(analyse_definition(x, self.spectrum)))
        return analyse_definition(_as_slices(projections, x.shape[1]), self.across)

    def analyse(self, x: Tensor, tile: Tile) -> Tensor:
        features = scratch(self.slot, x, tile.shape(x.shape[1], len(self.across)), self.layout)
        part, patch, inside = self._patch(x, tile, copy=True)
        if part.numel():  # or else the tile lies in the padding
            kernels().analyse(laid_out_like(part, patch), self.spectrum, 1, inside)
        kernels().analyse_slices(patch, self.basis, self.stride, self.across, features)
        return features

    def synthesise(self, features: Tensor, total: Tensor, tile: Tile) -> None:
        channels, slices = total.shape[1:3]
        shape = tile.shape(channels * slices, len(self.basis))
        projections = scratch(Slot.PROJECTIONS, total, shape, PIXEL_MAJOR)
        kernels().analyse(features, self._adjoint, 1, _as_slices(projections, channels))
        part, patch, inside = self._patch(total, tile, copy=True)
        kernels().synthesise(projections, self.basis, self.stride, _as_channels(patch))
        if part.numel():
            kernels().synthesise(inside, self.spectrum, 1, part)

    @functools.cached_property
    def _adjoint(self) -> Tensor:
        return self.across.transpose(0, 1).contiguous()


def _as_channels(x: Tensor) -> Tensor:
    """(N, C, G, H, W) as (N, G x C, 1, H, W); a view if ``x`` is pixel-major."""
    return x.transpose(1, 2).flatten(1, 2).unsqueeze(2)


def _as_slices(x: Tensor, channels: int) -> Tensor:
    """(N, G x C, T, H, W) as (N, C, T x G, H, W); a view if ``x`` is pixel-major."""
    return x.unflatten(1, (-1, channels)).permute(0, 2, 3, 1, 4, 5).flatten(2, 3)
