"""The facts about a training set from which the rules configure a detector.

The method follows Baumgartner et al., "nnDetection: A Self-configuring Method for Medical Object
Detection" (2021).
"""

import itertools
import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TypeVar

import numpy as np
from scipy.spatial import KDTree

from ...datasets.formats.images import read_image
from ...datasets.formats.labels import LabelledImage
from ...nn.canonical_color import STD
from ...structures.boxes import angle_distance, to_boxes, to_quads

T = TypeVar("T")

#: Boxes are measured on this many images, and pixels on fewer, up to a total of pixels.
_LABEL_SAMPLE, _PIXEL_SAMPLE, _MOST_PIXELS = 2000, 48, 100_000_000
#: An image gives this many of its objects, and no class should have fewer measured than the second.
_OBJECTS_PER_IMAGE, _FEW = 20, 3
#: A JPEG file of a grey image has channels that differ by a few levels.
_GREY_TOLERANCE = 4
#: An object is within this many pixels of an edge that cuts it.
_EDGE = 2
#: Two classes differ in colour only if their mean chromas are this far apart, out of 255.
_LEAST_CHROMA = 10
_PRIMARIES = np.exp(2j * math.pi * np.arange(3) / 3)


@dataclass(frozen=True)
class Fingerprint:
    #: (n, 2) widths and heights of the images.
    image_sizes: np.ndarray
    #: (m, 5) boxes of the objects, and the longest side of the image that each is in.
    boxes: np.ndarray
    frames: np.ndarray
    #: (m,) distances from each object's centre to the next one's, or infinity if it is alone.
    gaps: np.ndarray
    #: Whether objects on an image's edge have upright boxes, where the others have rotated ones.
    cuts_upright: bool
    is_grey: bool
    #: Whether every class is at times darker than what surrounds it, and at times brighter.
    has_both_polarities: bool
    #: The pairs of classes that colour tells apart, or that are too rare to know.
    color_pairs: list[tuple[str, str]]
    #: Those of them that it no longer tells apart once the light is standardised.
    light_pairs: list[tuple[str, str]]

    @property
    def sides(self) -> np.ndarray:
        """The side of the square that has each object's area."""
        return np.sqrt(self.boxes[:, 2] * self.boxes[:, 3])

    @property
    def lengths(self) -> np.ndarray:
        return self.boxes[:, 2:4].max(axis=1)


def spread_evenly(items: Sequence[T], count: int) -> list[T]:
    """At most ``count`` of the items, from the first to the last."""
    return [items[round(i)] for i in np.linspace(0, len(items) - 1, min(count, len(items)))]


def take_fingerprint(images: Sequence[LabelledImage], oriented: bool) -> Fingerprint:
    sample = spread_evenly([x for x in images if not x.ignored.all()], _LABEL_SAMPLE)
    by_image = [corners_of(image, oriented)[~image.ignored] for image in sample]
    quads = np.concatenate(by_image)
    sizes = np.repeat([image.size for image in sample], list(map(len, by_image)), axis=0)
    boxes, centres = to_boxes(quads), [x.mean(axis=1) for x in by_image]

    is_cut = ((quads < _EDGE) | (quads > sizes[:, None] - _EDGE)).any(axis=(1, 2))
    is_upright = angle_distance(boxes[:, 4], np.zeros(1), math.pi / 2) < math.radians(1)
    cuts_upright = (
        is_cut.sum() >= 10
        and not is_cut.all()
        and is_upright[is_cut].mean() > 0.5 + is_upright[~is_cut].mean() / 2
    )
    count = min(max(int(_MOST_PIXELS / np.median(sizes.prod(axis=1))), 2), _PIXEL_SAMPLE)
    is_grey, looks = _measure_pixels(_with_every_class(sample, count))
    names = sorted({name for image in sample for name in image.names})

    def differ(pair: tuple[str, str], column: int) -> bool:
        return all(name in looks for name in pair) and _are_apart(
            *(looks[name][:, column] for name in pair)
        )

    rare = {name for name in names if len(looks.get(name, ())) < _FEW}
    pairs = list(itertools.combinations(names, 2))
    apart = {pair for pair in pairs if differ(pair, 1)}
    return Fingerprint(
        image_sizes=np.array([image.size for image in images]),
        boxes=boxes,
        frames=sizes.max(axis=1),
        gaps=np.concatenate([KDTree(x).query(x, k=2)[0][:, 1] for x in centres]),
        cuts_upright=bool(cuts_upright),
        is_grey=is_grey,
        has_both_polarities=all(
            0.1 <= np.mean(x[:, 0].real > 0) <= 0.9 for x in looks.values() if len(x) >= 10
        ),
        color_pairs=[pair for pair in pairs if pair in apart or rare.intersection(pair)],
        light_pairs=[pair for pair in pairs if pair in apart and not differ(pair, 2)],
    )


def _with_every_class(images: Sequence[LabelledImage], count: int) -> list[LabelledImage]:
    """``count`` of the images, and up to twice as many more with the classes that those lack."""
    chosen = set(spread_evenly(range(len(images)), count))
    seen = Counter(name for index in chosen for name in images[index].names)
    for index, image in enumerate(images):
        is_needed = index not in chosen and any(seen[name] < _FEW for name in image.names)
        if is_needed and len(chosen) < 3 * count:
            chosen.add(index)
            seen.update(image.names)
    return [images[index] for index in sorted(chosen)]


def corners_of(image: LabelledImage, oriented: bool) -> np.ndarray:
    return image.oriented_quads() if oriented else to_quads(image.upright_boxes())


def _measure_pixels(images: Sequence[LabelledImage]) -> tuple[bool, dict[str, np.ndarray]]:
    """Whether all are grey, and by class a row for each object.

    A row has its contrast, its complex chroma, and that chroma in a window of standardised light.
    """
    is_grey, looks = True, defaultdict[str, list](list)
    for image in images:
        pixels = read_image(image.path)
        coarse = pixels[:: len(pixels) // 256 + 1, :: len(pixels) // 256 + 1]
        is_grey &= bool(np.ptp(coarse, axis=2).max() <= _GREY_TOLERANCE)
        sampled = set(spread_evenly(range(len(image.names)), _OBJECTS_PER_IMAGE))
        for index, (name, quad) in enumerate(zip(image.names, image.quads, strict=True)):
            if index not in sampled and len(looks[name]) >= _FEW:
                continue
            inside, around, window = (_colours(pixels, quad, zoom) for zoom in (0.8, 2, 4))
            colour = inside.mean(axis=0)
            lit = (colour - window.mean(axis=0)) * STD / window.std(axis=0).clip(min=0.1)
            looks[name].append(
                (colour.mean() - around.mean(), colour @ _PRIMARIES, lit @ _PRIMARIES)
            )
    return is_grey, {name: np.array(rows) for name, rows in looks.items()}


def _colours(pixels: np.ndarray, quad: np.ndarray, zoom: float) -> np.ndarray:
    """At a grid of points in the box, after it is scaled about its centre."""
    steps = np.linspace(-zoom / 2, zoom / 2, 9)
    points = quad.mean(axis=0) + np.array(list(itertools.product(steps, steps))) @ (
        quad[[1, 3]] - quad[0]
    )
    x, y = points.clip(0, np.array(pixels.shape[1::-1]) - 1).astype(int).T
    return pixels[y, x]


def _are_apart(first: np.ndarray, second: np.ndarray) -> bool:
    """Whether two sets of chromas lie further from each other than they scatter."""
    scatter = math.sqrt((first.var() + second.var()) / 2)
    return bool(abs(first.mean() - second.mean()) > max(scatter, _LEAST_CHROMA))
