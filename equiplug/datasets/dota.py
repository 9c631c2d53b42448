"""Reads and writes DOTA's layout: ``SPLIT/images/*`` and ``SPLIT/annfiles/*.txt``."""

import math
import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from .files import IMAGES, by_stem, read_lines

#: MMRotate's name for the labels' folder, and DOTA's own.
_LABEL_FOLDERS = ("annfiles", "labelTxt")
_HEADER = re.compile(r"(imagesource|gsd)\s*:", re.IGNORECASE)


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
        """Clockwise on screen."""
        cos, sin = math.cos(self.angle), math.sin(self.angle)
        offsets = [
            (a * self.w / 2, b * self.h / 2) for a, b in ((-1, -1), (1, -1), (1, 1), (-1, 1))
        ]
        return [(self.cx + x * cos - y * sin, self.cy + x * sin + y * cos) for x, y in offsets]

    def distance(self, x: float, y: float) -> float:
        """From the point to the nearest one of the box."""
        cos, sin, x, y = math.cos(self.angle), math.sin(self.angle), x - self.cx, y - self.cy
        along, across = abs(x * cos + y * sin) - self.w / 2, abs(y * cos - x * sin) - self.h / 2
        return math.hypot(max(along, 0), max(across, 0))


def labelled_images(split: Path) -> list[tuple[Path, Path]]:
    """Each image of a split with its label file, in order of name."""
    folders = [split / name for name in _LABEL_FOLDERS if (split / name).is_dir()]
    if not folders:
        raise FileNotFoundError(f"expected a folder {split / 'annfiles'}, or labelTxt beside it")
    labels, images = by_stem(folders[0], (".txt",)), by_stem(split / "images", IMAGES)
    for stem in sorted(labels.keys() ^ images.keys()):
        if stem in labels:
            raise FileNotFoundError(f"{labels[stem]} has no image in {split / 'images'}")
        raise FileNotFoundError(f"{images[stem]} has no label file in {folders[0]}")
    return [(images[stem], labels[stem]) for stem in labels]


def read_labels(path: Path) -> list[OrientedBox]:
    """Each line is four corners in order, a class and perhaps a difficulty. Headers are skipped."""
    boxes = []
    for place, line in read_lines(path):
        if not _HEADER.match(line):
            try:
                boxes.append(_read_line(line))
            except ValueError as error:
                raise ValueError(f"{place}: {error}") from error
    return boxes


def _read_line(line: str) -> OrientedBox:
    fields = line.split()
    if len(fields) not in (9, 10):
        raise ValueError(
            f"expected 8 coordinates, a class of one word and perhaps a difficulty, "
            f"not {line[:80]!r}"
        )
    numbers, (name, difficulty, *_) = [float(text) for text in fields[:8]], [*fields[8:], "0"]
    if not all(abs(number) < 1e9 for number in numbers):
        raise ValueError(f"coordinates must be finite, not {' '.join(fields[:8])[:80]}")
    if difficulty not in ("0", "1", "2"):  # MMRotate marks boxes cut by a tile with 2
        raise ValueError(f"the difficulty must be 0, 1 or 2, not {difficulty[:80]!r}")
    a, b, c, d = (complex(*numbers[i : i + 2]) for i in range(0, 8, 2))
    # Opposite sides are averaged, because the corners are drawn by eye.
    along, across, centre = (b - a + c - d) / 2, (c - b + d - a) / 2, (a + b + c + d) / 4
    area = (along.conjugate() * across).imag
    if area == 0:
        raise ValueError("the corners must go around the box, and enclose an area")
    if abs(across) > abs(along):  # the long side gives the angle better
        along = across * math.copysign(1, area) * -1j * abs(area) / abs(across) ** 2
    angle, size = math.atan2(along.imag, along.real), (abs(along), abs(area) / abs(along))
    return OrientedBox(name, centre.real, centre.imag, *size, angle, difficulty != "0")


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
