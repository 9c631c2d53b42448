"""Detects on a large image a tile at a time."""

import itertools
import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from ..structures.nms import nms_across_tiles
from .detector import Detections

#: Two tiles that see one object give boxes that overlap by more than this.
_SAME_OBJECT = 0.3


class Span(NamedTuple):
    """A tile along one axis, and the part of it whose objects it answers for."""

    pixels: slice
    low: float
    high: float


def spans(side: int, tile: int, overlap: int) -> list[Span]:
    """Whole tiles that overlap by at least ``overlap``, and lie alike from either end.

    Two tiles share an object whose centre is near their seam, so that rounding cannot lose it.
    """
    if side <= tile:
        return [Span(slice(0, side), -math.inf, math.inf)]
    count = math.ceil((side - overlap) / (tile - overlap))
    if count % 2 and (side - tile) % 2:  # a middle tile could not be centred
        count += 1
    first_half = [int((side - tile) * i / (count - 1) + 0.5) for i in range((count + 1) // 2)]
    starts = first_half + [side - tile - start for start in reversed(first_half[: count // 2])]
    seams = [-math.inf, *((a + tile + b) / 2 for a, b in itertools.pairwise(starts)), math.inf]
    slack = overlap / 16
    return [
        Span(slice(start, start + tile), low - slack, high + slack)
        for start, (low, high) in zip(starts, itertools.pairwise(seams), strict=True)
    ]


def detect_by_tiles(
    detect: Callable[[np.ndarray], Detections],
    pixels: np.ndarray,
    tile: int,
    overlap: int,
    progress: Callable[[list], Iterable] = iter,
) -> Detections:
    """An object up to 7/8 of ``overlap`` long lies whole in each tile that answers for it."""
    tiles = list(itertools.product(*(spans(side, tile, overlap) for side in pixels.shape[:2])))
    if len(tiles) == 1:
        return detect(pixels[tuple(span.pixels for span in tiles[0])])
    parts = []
    for rows, columns in progress(tiles):
        found = detect(np.ascontiguousarray(pixels[rows.pixels, columns.pixels]))
        found = found.shifted(columns.pixels.start, rows.pixels.start)
        x, y = found.centres().T
        parts.append(
            found.take(
                (columns.low <= x) & (x <= columns.high) & (rows.low <= y) & (y <= rows.high)
            )
        )
    found = Detections(*map(np.concatenate, zip(*parts, strict=True)))
    # Within a tile the detector has had its say on which boxes may overlap.
    origins = np.repeat(np.arange(len(parts)), [len(part.scores) for part in parts])
    return found.take(nms_across_tiles(*found, origins, _SAME_OBJECT))
