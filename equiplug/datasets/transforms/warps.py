"""Moves the image and the boxes of a pipeline's sample."""

import math

import cv2
import numpy as np


def similarity(
    source: np.ndarray, target: np.ndarray, angle: float, scale: float = 1
) -> np.ndarray:
    """The 3x3 map that takes the point ``source`` to ``target``, turning clockwise about it."""
    cos, sin = scale * math.cos(angle), scale * math.sin(angle)
    linear = np.array([[cos, -sin], [sin, cos]]).round(12)  # a quarter turn has exact zeros
    return np.block([[linear, (target - linear @ source)[:, None]], [0, 0, 1]])


#: Beyond the image. A network that pads its normalised input sees the same at a real edge.
GREY = (128,) * 4


def warp(results: dict, matrix: np.ndarray, size: tuple[int, int], interpolation: int) -> None:
    # OpenCV counts from a pixel's centre, and boxes do not.
    shift = matrix[:2, 2] + matrix[:2, :2].sum(axis=1) / 2 - 0.5
    results["img"] = cv2.warpAffine(
        results["img"], np.c_[matrix[:2, :2], shift], size, flags=interpolation, borderValue=GREY
    )
    results["img_shape"] = size[::-1]
