"""Analysis and synthesis a tile at a time, so that features never leave the cache.

Features are many times larger than the image they come from. Fused layers therefore analyse,
mix and synthesise one tile before the next, and analyse it again in the backward pass.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from .layout import laid_out_like
from .mix import block_sizes
from .scratch import Slot, scratch
from .stencil import Stencil
from .transform import analyse_definition

# On a GPU tiles only bound the memory; small ones would waste it on launches.
TILE_BYTES = {"cpu": 8 << 20, "cuda": 512 << 20}
#: A tile's values outnumber the weights by this much, or reading those would take as long.
VALUES_PER_WEIGHT = 2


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


def tiles(x: Tensor, rows: int, columns: int, blocks: Sequence[Tensor]) -> Iterator[Tile]:
    """Covers a grid of windows on every image of ``x`` with tiles of about equal size."""
    least = VALUES_PER_WEIGHT * sum(block.numel() for block in blocks)
    values = max(TILE_BYTES[x.device.type] // x.element_size(), least)
    band = max(values // sum(map(sum, block_sizes(blocks))) // columns, 1)
    for images in _split(len(x), max(band // rows, 1)):
        for part in _split(rows, band):
            yield Tile(images, part, columns)


def _split(count: int, most: int) -> list[range]:
    parts = -(-count // most)
    return [range(count * i // parts, count * (i + 1) // parts) for i in range(parts)]


@dataclass(frozen=True)
class Windows:
    """A stencil sliding over an image that is zero beyond its edges.

    The first window starts ``padding`` pixels above and left of the image. A 1x1 ``spectrum``
    first maps each pixel's components, once for all the windows that cover it.
    """

    stencil: Stencil
    stride: int = 1
    padding: int = 0
    spectrum: Stencil | None = None
    slot: Slot = Slot.FEATURES

    def grid(self, x: Tensor) -> list[int]:
        """The rows and columns of windows that fit ``x`` when it is padded on all sides."""
        reach = 2 * self.padding - self.stencil.basis.shape[2]
        return [(side + reach) // self.stride + 1 for side in x.shape[3:]]

    def definition(self, x: Tensor) -> Tensor:
        """The features of every window."""
        x = x if self.spectrum is None else analyse_definition(x, self.spectrum.basis)
        return analyse_definition(F.pad(x, [self.padding] * 4), self.stencil.basis, self.stride)

    def analyse(self, x: Tensor, tile: Tile) -> Tensor:
        part, patch, inside = self._patch(x, tile)
        if self.spectrum is None:
            if patch is not part:
                inside.copy_(part)
        elif part.numel():  # or else the tile lies in the padding
            self.spectrum.analyse(laid_out_like(part, patch), 1, inside)
        features = scratch(self.slot, x, tile.shape(x.shape[1], len(self.stencil.basis)))
        self.stencil.analyse(patch, self.stride, features)
        return features

    def synthesise(self, features: Tensor, total: Tensor, tile: Tile) -> None:
        """Adds the tile's windows to ``total``."""
        part, patch, inside = self._patch(total, tile)
        self.stencil.synthesise(features, self.stride, patch)
        if self.spectrum is None:
            if patch is not part:
                part.add_(inside)
        elif part.numel():
            self.spectrum.synthesise(inside, 1, part)

    def _patch(self, x: Tensor, tile: Tile) -> tuple[Tensor, Tensor, Tensor]:
        """The part of ``x`` under the tile, a patch for the kernel, and that part's place in it.

        The patch is zeros, or the part itself if that needs no padding and no other change.
        """
        _, components, size, _ = self.stencil.basis.shape
        height = (len(tile.rows) - 1) * self.stride + size
        width = (tile.columns - 1) * self.stride + size
        top, left = tile.rows.start * self.stride - self.padding, -self.padding
        images = x[tile.images.start : tile.images.stop]
        part = images[..., max(top, 0) : max(top + height, 0), : max(left + width, 0)]
        packed = part.stride(1) == 1 or part.shape[1] == 1
        if self.spectrum is None and packed and part.shape[3:] == (height, width):
            return part, part, part
        patch = scratch(Slot.PATCH, x, (*part.shape[:2], components, height, width), zero=True)
        y, rows, columns = max(-top, 0), *part.shape[3:]
        return part, patch, patch[..., y : y + rows, -left : columns - left]
