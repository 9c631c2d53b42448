"""Draws detections with OpenCV, which unlike a Matplotlib visualizer copes with huge images."""

import colorsys
from collections.abc import Sequence

import cv2
import numpy as np

from ..structures.boxes import to_quads
from .detector import Detections


def draw(picture: np.ndarray, found: Detections, names: Sequence[str], heading: bool) -> None:
    """On a uint8 BGR picture. With ``heading``, a line runs from each centre to the front."""
    quads = to_quads(found.boxes).clip(-1e6, 1e6)
    for quad, score, label, name in zip(quads, found.scores, found.labels, names, strict=True):
        # Steps of the golden ratio keep any number of hues apart.
        colour = [255 * part for part in colorsys.hsv_to_rgb((0.1 + 0.618 * label) % 1, 1, 1)[::-1]]
        lines = [quad, np.stack([quad.mean(axis=0), quad[:2].mean(axis=0)])][: 1 + heading]
        points = [(line - 0.5).round().astype(np.int32) for line in lines]
        cv2.polylines(picture, points, True, colour, 1, cv2.LINE_AA)
        x, y = quad.min(axis=0).astype(int).tolist()
        place = max(x, 0), max(y - 2, 9)
        cv2.putText(picture, f"{name} {score:.2f}", place, cv2.FONT_HERSHEY_PLAIN, 0.8, colour)
