"""The three MNIST experiments of Lieuw A Soe's thesis: one coloured digit in each image."""

import colorsys
import itertools
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from ..formats.coco import Box, Sample, tight_box
from .mnist import MnistSplit

SIZE = 64
DIGITS = tuple("0123456789")
HUES = {"red": (255, 0, 0), "green": (0, 255, 0), "blue": (0, 0, 255)}
_GREYS = ((0, 0, 0), (128, 128, 128), (255, 255, 255))
#: The thesis's Table 4.1: training images of each class of Experiment 1.
LONG_TAIL = dict(
    G3=128, G7=118, B1=112, B7=107, B2=98, R7=98, B4=92, B9=89, G1=85, G9=76,
    R2=72, R8=69, G6=65, G0=57, B3=55, B0=36, R9=24, R3=24, R1=24, R5=24,
    G4=13, G5=12, G2=10, R6=9, R4=8, B6=3, B5=3, G8=1, B8=1, R0=1,
)  # fmt: skip
#: Boxes are tight to the pixels that have at least this share of the strongest ink.
_INK = 0.25


def long_tail_samples(mnist: MnistSplit, split: str, rng: np.random.Generator) -> Iterator[Sample]:
    """Experiment 1: each digit in each hue is a class, and most are rare in training."""
    inks = {name[0].upper(): ink for name, ink in HUES.items()}
    unused = {d: list(rng.permutation(np.flatnonzero(mnist.labels == int(d)))) for d in DIGITS}
    for label, (name, count) in enumerate(LONG_TAIL.items()):
        hue, digit = name[0], name[1]
        for _ in range(count if split == "train" else 32):
            if not unused[digit]:
                raise ValueError(f"MNIST's {split} split has too few different images of a {digit}")
            yield _draw(mnist.images[unused[digit].pop()], label, inks[hue], _noise(0.33, rng), rng)


def color_pair_samples(
    mnist: MnistSplit, split: str, rng: np.random.Generator, hues: Sequence[str] = tuple(HUES)
) -> Iterator[Sample]:
    """Experiment 2: each hue on and under black, grey and white, all equally often."""
    colors = [HUES[name] for name in hues]
    pairs = [*itertools.product(colors, _GREYS), *itertools.product(_GREYS, colors)]
    chosen = _choose(mnist, 1152 if split == "train" else 576, rng)
    for index, (ink, background) in zip(chosen, itertools.cycle(pairs)):
        yield _draw(mnist.images[index], mnist.labels[index], ink, background, rng)


def hue_bias_samples(
    mnist: MnistSplit, split: str, rng: np.random.Generator, spread: float
) -> Iterator[Sample]:
    """Experiment 3: digit d has the hue 36 d degrees, plus normal noise of this spread."""
    for index in _choose(mnist, 1024 if split == "train" else 512, rng):
        label = int(mnist.labels[index])
        hue = (36 * label + spread * rng.standard_normal()) / 360 % 1
        ink = 255 * np.array(colorsys.hsv_to_rgb(hue, 1, 1))
        yield _draw(mnist.images[index], label, ink, _noise(0.5, rng), rng)


def _choose(mnist: MnistSplit, count: int, rng: np.random.Generator) -> np.ndarray:
    if count > len(mnist.labels):
        raise ValueError(f"needs {count} different digits, but there are only {len(mnist.labels)}")
    return rng.choice(len(mnist.labels), count, replace=False)


def _noise(level: float, rng: np.random.Generator) -> np.ndarray:
    return 255 * rng.normal(level, 0.1, (SIZE, SIZE, 1)).clip(0, 1)


def _draw(
    digit: np.ndarray, label: int, ink: ArrayLike, background: ArrayLike, rng: np.random.Generator
) -> Sample:
    """Draws the digit at a random scale and position, with its whole MNIST image in view."""
    side = round(len(digit) * rng.uniform(0.5, 2.0))
    scaled = Image.fromarray(digit).resize((side, side), Image.Resampling.BILINEAR)
    top, left = rng.integers(0, SIZE - side + 1, size=2)
    alpha = np.zeros((SIZE, SIZE, 1))
    alpha[top : top + side, left : left + side, 0] = np.asarray(scaled) / 255
    image = alpha * np.asarray(ink) + (1 - alpha) * np.asarray(background)
    box = tight_box(alpha[..., 0] >= _INK * alpha.max())
    return Sample(image.round().astype(np.uint8), [Box(int(label), *box)])
