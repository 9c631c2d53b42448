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


def to_boxes(quads: Any, library: Any = np) -> Any:
    """The rectangle with each quad's area, and with the mean of its two longer sides.

    For tensors, pass ``torch`` as the library, here and below.
    """
    corners = (quads.astype(np.float64) if library is np else quads).reshape(-1, 4, 2)
    falling, rising = (corners[:, :2] - corners[:, 2:]).swapaxes(0, 1) / 2
    ahead, across = falling + rising, rising - falling
    normal = library.stack([across[:, 1], -across[:, 0]], 1)
    area = (ahead * normal).sum(1)[:, None]  # negative if the corners run anticlockwise
    squared_w, squared_h = ((side * side).sum(1)[:, None] for side in (ahead, across))
    # A short side gives a poor angle, because corners are drawn by eye.
    x, y = library.where(squared_h > squared_w, normal * area / squared_h.clip(1e-12), ahead).T
    w = library.hypot(x, y)
    h = abs(area[:, 0]) / w.clip(1e-12)
    return library.stack([*corners.mean(1).T, w, h, library.arctan2(y, x)], 1)


def from_labels(rows: Any, heading: bool, library: Any = np) -> Any:
    """Boxes from a pipeline's boxes or corners. Only corners can give a ``heading``."""
    if rows.shape[1] != 8 and (heading or rows.shape[1] != 5):
        raise ValueError(
            "this needs oriented boxes, and with heading=True it needs labels as corners, since "
            "ConvertBoxType forgets which side is the front: leave that step out of the pipeline"
        )
    return to_boxes(rows, library) if rows.shape[1] == 8 else rows


def le90(boxes: Any, library: Any = np) -> Any:
    """The same rectangles as MMRotate has them: w is the long side, and -90° <= angle < 90°."""
    x, y, w, h, angle = (boxes[..., column] for column in range(5))
    angle = library.where(h > w, angle + math.pi, angle + math.pi / 2) % math.pi - math.pi / 2
    return library.stack([x, y, library.maximum(w, h), library.minimum(w, h), angle], -1)


def angle_distance(first: np.ndarray, second: np.ndarray, period: np.ndarray | float) -> np.ndarray:
    """The absolute difference modulo ``period``: at most half of it."""
    return np.abs((first - second + period / 2) % period - period / 2)
