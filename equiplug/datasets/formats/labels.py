"""Labels as a file states them, and as they are once they have been checked against the image."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

import numpy as np


class Label(NamedTuple):
    """One object. The first edge of ``corners`` is the top edge of the box before its rotation."""

    name: str
    corners: Sequence[float]  # x and y of each of four corners
    place: str  # where it is in its file, such as "line 3"
    difficulty: int = 0
    ignored: bool = False
    #: The (n, 2) points of a polygon. ``corners`` is then its upright box.
    outline: np.ndarray | None = None


@dataclass
class Annotation:
    """What one file says about one image."""

    file: Path
    format: str
    labels: list[Label]
    #: The image's name or path, in formats that hold many images in one file.
    image: str | None = None
    #: Where the image was when ``write_detections`` wrote the file.
    original: Path | None = None
    size: tuple[int, int] | None = None
    #: The file's list of classes, if it has one.
    classes: Sequence[str] = ()
    #: Whether coordinates are shares of the image's width and height.
    normalised: bool = False
    #: Whether boxes are stated as a size and an angle, which does not say which edge is the front.
    has_angles: bool = False

    def __str__(self) -> str:
        return f"{self.file}: {self.image}" if self.image else str(self.file)


@dataclass(frozen=True, eq=False)
class LabelledImage:
    path: Path
    #: Width and height as shown.
    size: tuple[int, int]
    names: tuple[str, ...]
    #: (n, 4, 2) corners in pixels. The first edge is the front.
    quads: np.ndarray
    difficulties: np.ndarray
    #: Which objects are neither learned nor scored: COCO's crowds and VOC's difficult objects.
    ignored: np.ndarray
    label_file: Path = Path()
    #: The polygons of the objects that have one, by the object's index.
    outlines: Mapping[int, np.ndarray] = field(default_factory=dict)

    def upright_boxes(self) -> np.ndarray:
        """(n, 4) rows of x1, y1, x2, y2 around the part of each object that is in the image."""
        boxes = np.concatenate([self.quads.min(axis=1), self.quads.max(axis=1)], axis=1)
        return boxes.clip(0, self.size * 2)

    def oriented_quads(self) -> np.ndarray:
        """``quads``, with the smallest rectangle around each polygon for its upright box."""
        quads = self.quads.copy()
        for index, outline in self.outlines.items():
            import cv2

            quads[index] = cv2.boxPoints(cv2.minAreaRect(outline.astype(np.float32)))
        return quads


def box_corners(x1: float, y1: float, x2: float, y2: float, angle: float = 0) -> list[float]:
    """Clockwise from the top left, after a clockwise rotation about the centre, in radians."""
    if x2 < x1 or y2 < y1:
        raise ValueError(f"its width and height must be positive, not {x2 - x1:g} and {y2 - y1:g}")
    if not angle:
        return [x1, y1, x2, y1, x2, y2, x1, y2]
    centre, rotation = complex(x1 + x2, y1 + y2) / 2, complex(math.cos(angle), math.sin(angle))
    points = (complex(x1, y1), complex(x2, y1), complex(x2, y2), complex(x1, y2))
    rotated = [centre + (point - centre) * rotation for point in points]
    return [value for point in rotated for value in (point.real, point.imag)]


def to_number(text: str, what: str) -> float:
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise ValueError(f"{what} must be a number such as 12.5, not {text[:80]!r}")
    return value
