"""Writes DOTA's layout: ``SPLIT/images/*`` and ``SPLIT/annfiles/*.txt``."""

import math
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple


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
