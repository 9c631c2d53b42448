"""Reads and writes DOTA's text files: four corners, a class and a difficulty on each line."""

import math
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, unquote

import numpy as np

from ...structures.boxes import to_boxes, to_quads
from .files import Line, parse_lines
from .labels import Annotation, Label, LabelledImage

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
        """Clockwise on screen, from the front left."""
        return [(x, y) for x, y in to_quads(np.array([self[1:6]]))[0].tolist()]

    def distance(self, x: float, y: float) -> float:
        """From the point to the nearest one of the box."""
        cos, sin, x, y = math.cos(self.angle), math.sin(self.angle), x - self.cx, y - self.cy
        along, across = abs(x * cos + y * sin) - self.w / 2, abs(y * cos - x * sin) - self.h / 2
        return math.hypot(max(along, 0), max(across, 0))


def oriented_boxes(image: LabelledImage) -> list[OrientedBox]:
    """The rectangle that fits each quad, with its angle towards the front."""
    rows = zip(image.names, to_boxes(image.quads).tolist(), image.difficulties, strict=True)
    return [
        OrientedBox(name, cx, cy, w, h, angle, bool(difficulty))
        for name, (cx, cy, w, h, angle), difficulty in rows
    ]


def read_dota(path: Path, lines: Sequence[Line]) -> Annotation:
    """The difficulty is optional, and DOTA's two header lines are skipped."""
    rows = [line for line in lines if not _HEADER.match(line.text)]
    return Annotation(path, "DOTA", parse_lines(path, rows, _read_row))


def _read_row(text: str, place: str) -> Label:
    fields = text.split()
    if len(fields) not in (9, 10):
        raise ValueError(
            "expected 8 coordinates, a class of one word and perhaps a difficulty, "
            f"not {text[:80]!r}"
        )
    name, difficulty, *_ = [*fields[8:], "0"]
    if difficulty not in ("0", "1", "2"):  # MMRotate marks boxes cut by a tile with 2
        raise ValueError(f"the difficulty must be 0, 1 or 2, not {difficulty[:80]!r}")
    return Label(unquote(name), list(map(float, fields[:8])), place, int(difficulty))


def dota_row(quad: Iterable[Iterable[float]], name: str, difficulty: int = 0) -> str:
    """A class must be one word, so a space in its name is written as ``%20``."""
    points = " ".join(f"{value:.2f}" for corner in quad for value in corner)
    word = re.sub(r"[\s%]", lambda match: quote(match[0]), name)
    return f"{points} {word} {difficulty}\n"


def write_labels(split: Path, image_name: str, boxes: Iterable[OrientedBox]) -> Path:
    """Writes one image's label file, and returns the path at which the image belongs."""
    for folder in ("images", "annfiles"):
        (split / folder).mkdir(parents=True, exist_ok=True)
    rows = [dota_row(box.corners(), box.name, int(box.difficult)) for box in boxes]
    labels = split / "annfiles" / f"{Path(image_name).stem}.txt"
    labels.write_text("".join(rows), encoding="utf-8")
    return split / "images" / image_name
