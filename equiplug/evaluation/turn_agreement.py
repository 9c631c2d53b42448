"""Whether a detector's oriented boxes turn with the image."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ..geometry.boxes import angle_distance
from ..geometry.overlap import best_matches

MIN_IOU = 0.99
SCORE_TOLERANCE = 1e-3


def turn_agreement(
    detect: Callable[[list[np.ndarray]], Sequence[Sequence[np.ndarray]]],
    images: list[np.ndarray],
    heading: bool = False,
) -> tuple[int, int]:
    """(kept, total) detections under a quarter turn of (H, W, ...) images.

    ``detect`` gives boxes, scores and labels for each image. A detection that appears counts
    against the detector like one that vanishes.
    """
    turned = [np.ascontiguousarray(np.rot90(image, -1)) for image in images]
    kept = total = 0
    for image, before, after in zip(images, detect(images), detect(turned), strict=True):
        x, y, w, h, angle = before[0].T
        moved = np.stack([len(image) - y, x, w, h, angle + math.pi / 2], axis=1)
        for label in np.unique(before[2]):
            old, new = before[2] == label, after[2] == label
            match, iou = best_matches(moved[old], after[0][new])
            close = iou >= MIN_IOU
            boxes, scores = (values[new][match[close]] for values in after[:2])
            same = np.abs(scores - before[1][old][close]) <= SCORE_TOLERANCE
            if heading:
                same &= angle_distance(boxes[:, 4], moved[old][close, 4], 2 * math.pi) < 0.1
            kept += int(same.sum())
        total += max(len(moved), len(after[0]))
    return kept, total
