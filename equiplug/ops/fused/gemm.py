"""The middle step of a fused layer: a block-diagonal GEMM, and the filters that it needs.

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

from ..constants import building_tables, table_dtype
from ..layout import PIXEL_MAJOR, from_image
from ..library import kernels, needs_gradient
from .stencil import kernel_tables


def gemm_reference(features: Tensor, blocks: Sequence[Tensor], coefficients: int) -> Tensor:
    parts = features.permute(PIXEL_MAJOR).flatten(3).split([b.shape[1] for b in blocks], dim=3)
    products = torch.cat([F.linear(*pair) for pair in zip(parts, blocks, strict=True)], dim=3)
    return from_image(products.permute(0, 3, 1, 2), coefficients)


class FilterTransform(NamedTuple):
    """Maps taps to matrix entries, which are ordered by block, feature and coefficient."""

    #: Each run of equal blocks has a count, a number of features and a number of coefficients.
    blocks: Sequence[tuple[int, int, int]]
    #: These matrices are applied one after another.
    stages: Sequence[Tensor]
    #: The backward pass uses these stages instead, if they are given.
    gradient: Sequence[Tensor] | None = None

    @staticmethod
    def of(matrices: Callable[[Tensor], list[Tensor]], taps: int) -> "FilterTransform":
        """Tabulates ``matrices``, by applying it to a weight with one channel for each tap."""
        blocks = matrices(torch.eye(taps, dtype=torch.float64)[:, None])
        tables = [block.unflatten(0, (-1, taps)).permute(2, 0, 1) for block in blocks]
        shapes = [(1, table.shape[0], table.shape[1]) for table in tables]
        return FilterTransform(shapes, [torch.cat([table.flatten(0, 1) for table in tables])])


class Gemm:
    """Holds a :class:`FilterTransform` as the kernels take it, for features of one dtype."""

    def __init__(self, transform: FilterTransform, like: Tensor) -> None:
        blocks, stages, gradient = transform
        self.dtype, self.real = like.dtype, table_dtype(like.dtype)
        tables = kernel_tables(stages, gradient or stages, self.real, like.device)
        self.arguments = tables, [size for block in blocks for size in block]

    def filters(self, weight: Tensor) -> tuple[Tensor, Tensor | None]:
        """Returns a (C', C, taps) weight and its matrices, in a layout that only the kernels know.

        The matrices are several times the weight's size, so in training each pass makes its own.
        """
        weight = weight.to(self.real)
        if needs_gradient(weight):
            return weight, None
        return weight, kernels().expand(weight, *self.arguments, self.dtype)


@functools.lru_cache(maxsize=512)
def cached_gemm(build: Callable, args: tuple, dtype: torch.dtype, device: torch.device) -> Gemm:
    with building_tables():
        return Gemm(build(*args), torch.empty(0, dtype=dtype, device=device))
