"""The middle step of every fast layer: one matrix product for each block of features.

A block is a (coefficients x C', features x C) matrix. It maps the next few features of all input
channels to the next few coefficients of all output channels. For each pair of channels, the
blocks' entries are the same linear function of that pair's *taps* in a (C', C, taps) weight.
"""

import functools
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .constants import building_tables, table_dtype
from .layout import PIXEL_MAJOR, from_image
from .library import kernels, needs_gradient
from .stencil import kernel_tables


def mix_definition(features: Tensor, blocks: Sequence[Tensor], coefficients: int) -> Tensor:
    parts = features.permute(PIXEL_MAJOR).flatten(3).split([b.shape[1] for b in blocks], dim=3)
    mixed = torch.cat([F.linear(*pair) for pair in zip(parts, blocks, strict=True)], dim=3)
    return from_image(mixed.permute(0, 3, 1, 2), coefficients)


class Entries(NamedTuple):
    """The function from taps to entries, which it lists by block, feature and coefficient."""

    #: Of each run of equal blocks: how many, and their features and coefficients.
    blocks: Sequence[tuple[int, int, int]]
    #: Matrices, to be applied in turn.
    stages: Sequence[Tensor]
    #: As many, if the gradient is that of another function.
    gradient: Sequence[Tensor] | None = None

    @staticmethod
    def of(matrices: Callable[[Tensor], list[Tensor]], taps: int) -> "Entries":
        """Read off the blocks that ``matrices`` makes of a weight with one channel for each tap."""
        blocks = matrices(torch.eye(taps, dtype=torch.float64)[:, None])
        tables = [block.unflatten(0, (-1, taps)).permute(2, 0, 1) for block in blocks]
        shapes = [(1, table.shape[0], table.shape[1]) for table in tables]
        return Entries(shapes, [torch.cat([table.flatten(0, 1) for table in tables])])


class Mixing:
    """:class:`Entries` as the kernels take them, for features of one dtype."""

    def __init__(self, entries: Entries, dtype: torch.dtype, device: torch.device) -> None:
        blocks, stages, gradient = entries
        self.dtype, self.real = dtype, table_dtype(dtype)
        tables = kernel_tables(stages, gradient or stages, self.real, device)
        self.arguments = tables, [size for block in blocks for size in block]

    def filters(self, weight: Tensor) -> "Filters":
        """Of a (C', C, taps) weight."""
        weight = weight.to(self.real)
        if needs_gradient(weight):
            return Filters(weight, None)
        return Filters(weight, kernels().expand(weight, *self.arguments, self.dtype))


class Filters(NamedTuple):
    weight: Tensor
    #: In a layout that only the kernels know. Training makes them anew for each pass, since
    #: they are several times the size of the weight.
    blocks: Tensor | None


@functools.lru_cache(maxsize=512)
def mixing(
    build: Callable[..., Entries], args: tuple, dtype: torch.dtype, device: torch.device
) -> Mixing:
    with building_tables():
        return Mixing(build(*args), dtype, device)
