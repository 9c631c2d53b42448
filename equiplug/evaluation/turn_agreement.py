"""Whether a detector's oriented boxes turn with the image."""

import math
from collections.abc import Callable, Sequence

import numpy as np

from ..structures.boxes import angle_distance, to_boxes, to_quads
from ..structures.iou import best_matches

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
        kept += count_turned(before, after, len(image), heading)
        total += max(len(before[0]), len(after[0]))
    return kept, total


def count_turned(
    before: Sequence[np.ndarray], after: Sequence[np.ndarray], height: int, heading: bool
) -> int:
    """How many detections on an image of this height have a twin after its quarter turn."""
    boxes, turned = (to_boxes(to_quads(found[0])) for found in (before, after))
    x, y, w, h, angle = boxes.T
    moved, kept = np.stack([height - y, x, w, h, angle + math.pi / 2], axis=1), 0
    for label in np.unique(before[2]):
        old, new = before[2] == label, after[2] == label
        match, iou = best_matches(moved[old], turned[new])
        close = iou >= MIN_IOU
        twins, scores = turned[new][match[close]], after[1][new][match[close]]
        same = np.abs(scores - before[1][old][close]) <= SCORE_TOLERANCE
        if heading:
            same &= angle_distance(twins[:, 4], moved[old][close, 4], 2 * math.pi) < 0.1
        kept += int(same.sum())
    return kept
