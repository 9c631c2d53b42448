"""Reads and writes DOTA's layout: ``SPLIT/images/*`` and ``SPLIT/annfiles/*.txt``."""

import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ...errors import InputError
from ...structures.boxes import to_boxes, to_quads
from .files import IMAGES, by_stem, read_lines

#: MMRotate's name for the labels' folder, and DOTA's own.
LABEL_FOLDERS = ("annfiles", "labelTxt")
_HEADER = re.compile(r"(imagesource|gsd)\s*:", re.IGNORECASE)


class Label(NamedTuple):
    name: str
    corners: list[float]  # x and y of four
    difficulty: int


class OrientedBox(NamedTuple):
    """``angle`` is in radians, clockwise on screen, and ``w`` lies along it."""

    name: str
    cx: float
    cy: float
    w: float
    h: float
    angle: float
    difficult: bool = False

    def corners(self) -> list[tuple[float, float]]:
        """Clockwise on screen, from the front left."""
        return [(x, y) for x, y in to_quads(np.array([self[1:6]]))[0].tolist()]

    def distance(self, x: float, y: float) -> float:
        """From the point to the nearest one of the box."""
        cos, sin, x, y = math.cos(self.angle), math.sin(self.angle), x - self.cx, y - self.cy
        along, across = abs(x * cos + y * sin) - self.w / 2, abs(y * cos - x * sin) - self.h / 2
        return math.hypot(max(along, 0), max(across, 0))


def labelled_images(split: Path) -> list[tuple[Path, Path]]:
    """Each image of a split with its label file, in order of name."""
    folders = [split / name for name in LABEL_FOLDERS if (split / name).is_dir()]
    if not folders:
        raise InputError(f"expected a folder {split / 'annfiles'}, or labelTxt beside it")
    return pair_files(split / "images", folders[0])


def pair_files(
    image_folder: Path, label_folder: Path, suffixes: tuple[str, ...] = (".txt",)
) -> list[tuple[Path, Path]]:
    labels, images = by_stem(label_folder, suffixes), by_stem(image_folder, IMAGES)
    if lone := labels.keys() - images.keys():
        raise InputError(f"{labels[min(lone)]} has no image in {image_folder}")
    if lone := images.keys() - labels.keys():
        raise InputError(
            f"{images[min(lone)]} has no label file in {label_folder}; an empty one means no object"
        )
    return [(images[stem], labels[stem]) for stem in labels]


def read_labels(path: Path) -> list[Label]:
    """Each line is four corners in order, a class and perhaps a difficulty. Headers are skipped."""
    labels = []
    for place, line in read_lines(path):
        if not _HEADER.match(line):
            try:
                labels.append(_read_line(line))
            except ValueError as error:
                raise InputError(f"{place}: {error}") from error
    return labels


def read_boxes(path: Path) -> list[OrientedBox]:
    labels = read_labels(path)
    boxes = to_boxes(np.array([label.corners for label in labels])).tolist()
    return [
        OrientedBox(label.name, cx, cy, w, h, angle, label.difficulty > 0)
        for label, (cx, cy, w, h, angle) in zip(labels, boxes, strict=True)
    ]


def _read_line(line: str) -> Label:
    fields = line.split()
    if len(fields) not in (9, 10):
        raise InputError(
            "expected 8 coordinates, a class of one word and perhaps a difficulty, "
            f"not {line[:80]!r}"
        )
    corners, (name, difficulty, *_) = [float(text) for text in fields[:8]], [*fields[8:], "0"]
    if not all(abs(number) < 1e9 for number in corners):
        raise InputError(f"coordinates must be finite, not {' '.join(fields[:8])[:80]}")
    if difficulty not in ("0", "1", "2"):  # MMRotate marks boxes cut by a tile with 2
        raise InputError(f"the difficulty must be 0, 1 or 2, not {difficulty[:80]!r}")
    a, b, c, d = (complex(*corners[i : i + 2]) for i in range(0, 8, 2))
    if ((c - a).conjugate() * (d - b)).imag == 0:
        raise InputError("the corners must go around the box, and enclose an area")
    return Label(name, corners, int(difficulty))


def write_labels(split: Path, image_name: str, boxes: Iterable[OrientedBox]) -> Path:
    """Writes one image's label file, and returns the path at which the image belongs."""
    for folder in ("images", "annfiles"):
        (split / folder).mkdir(parents=True, exist_ok=True)
    lines = []
    for box in boxes:
        points = " ".join(f"{value:.2f}" for corner in box.corners() for value in corner)
        lines.append(f"{points} {box.name} {int(box.difficult)}\n")
    labels = split / "annfiles" / f"{Path(image_name).stem}.txt"
    labels.write_text("".join(lines), encoding="utf-8")
    return split / "images" / image_name
