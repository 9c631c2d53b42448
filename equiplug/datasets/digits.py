"""Experiment 2 of Lieuw A Soe's thesis: one digit an image, in 18 pairs of colours."""

import itertools
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from . import mnist
from .coco import Sample, write_coco
from .staging import staged_folder

SIZE = 64
CLASSES = tuple("0123456789")
_HUES = ((255, 0, 0), (0, 255, 0), (0, 0, 255))
_GREYS = ((0, 0, 0), (128, 128, 128), (255, 255, 255))
#: (ink, background)
COLOR_PAIRS = (*itertools.product(_HUES, _GREYS), *itertools.product(_GREYS, _HUES))
IMAGES_PER_PAIR = {"train": 64, "test": 32}
#: Boxes are tight to the pixels that have at least this share of the strongest ink.
_INK = 0.25


def place_digit(digit: np.ndarray, rng: np.random.Generator) -> tuple[np.ndarray, list[int]]:
    """At a random scale and place: the ink's cover (0 to 1) of each pixel, and its xywh box."""
    side = round(len(digit) * rng.uniform(0.5, 2.0))
    scaled = Image.fromarray(digit).resize((side, side), Image.Resampling.BILINEAR)
    top, left = rng.integers(0, SIZE - side + 1, size=2)
    cover = np.zeros((SIZE, SIZE))
    cover[top : top + side, left : left + side] = np.asarray(scaled) / 255
    rows, columns = np.nonzero(cover >= _INK * cover.max())
    box = [columns.min(), rows.min(), np.ptp(columns) + 1, np.ptp(rows) + 1]
    return cover, [int(value) for value in box]


def color_pair_samples(
    pool: mnist.Pool, per_pair: int, rng: np.random.Generator
) -> Iterator[Sample]:
    count = per_pair * len(COLOR_PAIRS)
    if count > len(pool.labels):
        raise ValueError(f"needs {count} different digits, but the pool has {len(pool.labels)}")
    chosen = rng.choice(len(pool.labels), count, replace=False)
    for index, (ink, background) in zip(chosen, itertools.cycle(COLOR_PAIRS)):
        cover, box = place_digit(pool.images[index], rng)
        image = cover[..., None] * ink + (1 - cover[..., None]) * background
        yield Sample(image.round().astype(np.uint8), [box], [int(pool.labels[index])])


def make_digits(
    out: Path, mnist_folder: Path | None = None, seed: int = 0, overwrite: bool = False
) -> None:
    """Writes ``train`` and ``test`` in COCO format."""
    with staged_folder(out, mnist.CREDIT, overwrite) as folder:
        rng = np.random.default_rng(seed)
        for split, pool in mnist.load_pools(mnist_folder).items():
            write_coco(
                folder, split, color_pair_samples(pool, IMAGES_PER_PAIR[split], rng), CLASSES
            )
