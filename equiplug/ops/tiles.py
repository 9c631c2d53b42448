"""Analysis and synthesis a tile at a time, so that features never leave the cache.

Features are many times larger than the image they come from. Fused layers therefore analyse,
mix and synthesise one tile before the next, and analyse it again in the backward pass.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from .layout import CONTIGUOUS, PIXEL_MAJOR, Layout
from .library import kernels
from .scratch import Slot, scratch
from .transform import analyse_definition

# On a GPU tiles only bound the memory; small ones would waste it on launches.
TILE_BYTES = {"cpu": 10 << 20, "cuda": 512 << 20}
# Fewer windows would read the weights more often than a matrix product can hide.
MIN_WINDOWS = 256


@dataclass(frozen=True)
class Tile:
    """Some whole images, or a band of one, counted in windows."""

    images: range
    rows: range
    columns: int

    def of(self, x: Tensor) -> Tensor:
        """This tile's part of a tensor that has one site for each window."""
        return x[self.images.start : self.images.stop, :, :, self.rows.start : self.rows.stop]

    def shape(self, channels: int, components: int) -> tuple[int, ...]:
        return len(self.images), channels, components, len(self.rows), self.columns


def tiles(x: Tensor, rows: int, columns: int, values_per_window: int) -> Iterator[Tile]:
    """Covers a grid of windows on every image of ``x`` with tiles of about equal size."""
    windows = TILE_BYTES[x.device.type] // (values_per_window * x.element_size())
    band = max(max(windows, MIN_WINDOWS) // columns, 1)
    for images in _split(len(x), max(band // rows, 1)):
        for part in _split(rows, band):
            yield Tile(images, part, columns)


def _split(count: int, most: int) -> list[range]:
    parts = -(-count // most)
    return [range(count * i // parts, count * (i + 1) // parts) for i in range(parts)]


@dataclass(frozen=True)
class Windows:
    """A basis sliding over an image that is zero beyond its edges.

    The first window starts ``padding`` pixels above and left of the image.
    """

    basis: Tensor
    stride: int
    padding: int
    layout: Layout  # of the features
    slot: Slot = Slot.FEATURES

    def grid(self, x: Tensor) -> list[int]:
        """The rows and columns of windows that fit ``x`` when it is padded on all sides."""
        reach = 2 * self.padding - self.basis.shape[2]
        return [(side + reach) // self.stride + 1 for side in x.shape[3:]]

    def definition(self, x: Tensor) -> Tensor:
        """The features of every window."""
        return analyse_definition(F.pad(x, [self.padding] * 4), self.basis, self.stride)

    def analyse(self, x: Tensor, tile: Tile) -> Tensor:
        features = scratch(self.slot, x, tile.shape(x.shape[1], len(self.basis)), self.layout)
        part, patch, inside = self._patch(x, tile)
        if patch is not part:
            inside.copy_(part)
        kernels().analyse(patch, self.basis, self.stride, features)
        return features

    def synthesise(self, features: Tensor, total: Tensor, tile: Tile) -> None:
        """Adds the tile's windows to ``total``."""
        part, patch, inside = self._patch(total, tile)
        kernels().synthesise(features, self.basis, self.stride, patch)
        if patch is not part:
            part.add_(inside)

    def _patch(self, x: Tensor, tile: Tile, copy: bool = False) -> tuple[Tensor, Tensor, Tensor]:
        """The part of ``x`` under the tile, a patch for the kernel, and that part's place in it.

        The patch is the part itself if that needs no padding and no change of layout, unless
        ``copy`` insists.
        """
        size = self.basis.shape[2]
        height = (len(tile.rows) - 1) * self.stride + size
        width = (tile.columns - 1) * self.stride + size
        top, left = tile.rows.start * self.stride - self.padding, -self.padding
        images = x[tile.images.start : tile.images.stop]
        part = images[..., max(top, 0) : max(top + height, 0), : max(left + width, 0)]
        innermost = self.layout[-1]
        if not copy and part.shape[3:] == (height, width) and part.stride(innermost) == 1:
            return part, part, part
        patch = scratch(
            Slot.PATCH, x, (*part.shape[:3], height, width), _PATCH_LAYOUTS[innermost]
        ).zero_()
        y, rows, columns = max(-top, 0), *part.shape[3:]
        return part, patch, patch[..., y : y + rows, -left : columns - left]


_PATCH_LAYOUTS = {1: PIXEL_MAJOR, 4: CONTIGUOUS}
