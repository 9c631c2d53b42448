"""Boxes are rows of (cx, cy, w, h, angle), with w along the angle. Quads are (n, 4, 2) corners.

A quad's first side is its front, as in DOTA, so its box's angle is a heading. Flips and rotations
move the corners but keep their order, and so keep the heading too.
"""

import math
from typing import Any

import numpy as np

#: Clockwise on screen from the front left, in units of w and h.
_CORNERS = np.array([(0.5, -0.5), (0.5, 0.5), (-0.5, 0.5), (-0.5, -0.5)])


def to_quads(boxes: np.ndarray) -> np.ndarray:
    """The corners of oriented boxes, or of upright (x1, y1, x2, y2) rows."""
    boxes = boxes.astype(np.float64)
    if boxes.shape[1] == 4:
        return boxes[:, [[2, 1], [2, 3], [0, 3], [0, 1]]]
    x, y, w, h, angle = boxes.T[..., None]
    corners = x + 1j * y + (w * _CORNERS[:, 0] + 1j * h * _CORNERS[:, 1]) * np.exp(1j * angle)
    return np.stack([corners.real, corners.imag], axis=2)


def to_boxes(quads: np.ndarray) -> np.ndarray:
    """The rectangle with each quad's area, and with the mean of its two longer sides."""
    a, b, c, d = (quads.reshape(-1, 4, 2) @ np.array([1, 1j])).T
    ahead, across, centre = (a + b - c - d) / 2, (b + c - a - d) / 2, (a + b + c + d) / 4
    area = (ahead.conj() * across).imag  # negative if the corners run anticlockwise
    # A short side gives a poor angle, because corners are drawn by eye.
    upright = -1j * across * area / np.maximum(np.abs(across) ** 2, 1e-12)
    ahead = np.where(np.abs(across) > np.abs(ahead), upright, ahead)
    w = np.abs(ahead)
    h = np.abs(area) / np.maximum(w, 1e-12)
    return np.stack([centre.real, centre.imag, w, h, np.angle(ahead)], axis=1)


def from_labels(rows: np.ndarray, heading: bool) -> np.ndarray:
    """Boxes from a pipeline's boxes or corners. Only corners can give a ``heading``."""
    if rows.shape[1] != 8 and (heading or rows.shape[1] != 5):
        raise ValueError(
            "this needs oriented boxes, and with heading=True it needs labels as corners, since "
            "ConvertBoxType forgets which side is the front: leave that step out of the pipeline"
        )
    return to_boxes(rows) if rows.shape[1] == 8 else rows


def le90(boxes: Any, library: Any = np) -> Any:
    """The same rectangles in MMRotate's convention: w is the long side, and -90° <= angle < 90°.

    For tensors, pass ``torch`` as the library.
    """
    x, y, w, h, angle = (boxes[:, column] for column in range(5))
    angle = library.where(h > w, angle + math.pi, angle + math.pi / 2) % math.pi - math.pi / 2
    return library.stack([x, y, library.maximum(w, h), library.minimum(w, h), angle], 1)


def angle_distance(first: np.ndarray, second: np.ndarray, period: np.ndarray | float) -> np.ndarray:
    """The absolute difference modulo ``period``: at most half of it."""
    return np.abs((first - second + period / 2) % period - period / 2)
