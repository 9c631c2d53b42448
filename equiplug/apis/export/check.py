"""Checks that a whole graph finds in onnxruntime the boxes that its detector finds in torch."""

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from ...datasets.formats.images import with_channels
from ...errors import InputError
from ...structures.boxes import angle_distance
from ...structures.iou import best_matches
from ..detector import Detections, Detector
from .stages import heads_of

#: The graph's inputs for the score thresholds of its first stage, its last stage and its output.
THRESHOLDS = ("first_score_thr", "last_score_thr", "score_thr")
#: Rounding can move a box across a threshold, so the check asks for this share of the boxes.
AGREEMENT = 0.95
#: A made-up image is checked on about this many boxes at most.
_BOXES = 200


def count_agreeing(first: Detections, second: Detections, heading: bool) -> int:
    """How many of ``first`` are in ``second``, to IoU 0.99, with their class, score and front."""
    count = 0
    for label in np.unique(first.labels):
        ours, theirs = (found.take(found.labels == label) for found in (first, second))
        match, iou = best_matches(ours.boxes, theirs.boxes)
        ours, theirs = ours.take(iou >= 0.99), theirs.take(match[iou >= 0.99])
        same = np.abs(ours.scores - theirs.scores) < 0.01
        if heading:
            same &= angle_distance(ours.boxes[:, 4], theirs.boxes[:, 4], 2 * math.pi) < 0.1
        count += int(same.sum())
    return count


@contextmanager
def _thresholds(model: Any, first: float, last: float) -> Iterator[None]:
    settings = [heads_of(model)[index].test_cfg for index in (0, -1)]
    before = [cfg.score_thr for cfg in settings]
    settings[0].score_thr, settings[1].score_thr = first, last
    try:
        yield
    finally:
        settings[0].score_thr, settings[1].score_thr = before


def _compare(
    detector: Detector, session: Any, images: Sequence[np.ndarray], thresholds: Sequence[float]
) -> tuple[int, int]:
    """How many boxes torch and onnxruntime agree on at these thresholds, and out of how many."""
    values = {
        name: np.array(x, np.float32) for name, x in zip(THRESHOLDS, [*thresholds, 0], strict=True)
    }
    agreed = total = 0
    for image in images:
        values["image"] = with_channels(image, grey=False)
        outputs = session.run(None, {x.name: values[x.name] for x in session.get_inputs()})
        with _thresholds(detector.model, *thresholds):
            pair = detector(image), Detections(*outputs)
        expected, found = (x.take(_has_area(x.boxes)) for x in pair)
        agreed += count_agreeing(expected, found, detector.heading)
        total += max(len(expected.scores), len(found.scores))
    return agreed, total


def _has_area(boxes: np.ndarray) -> np.ndarray:
    """An upright box that lay off the image is clipped to a line, which has no IoU."""
    sides = boxes[:, 2:4] - (boxes[:, :2] if boxes.shape[1] == 4 else 0)
    return sides.min(axis=1) > 0


def check_graph(
    detector: Detector,
    session: Any,
    made_up: Sequence[np.ndarray],
    images: Sequence[np.ndarray],
    thresholds: Sequence[float],
) -> tuple[int, int]:
    """How many boxes agree, and out of how many. Too few are an ``InputError``.

    A trained detector finds nothing in a made-up image, so those are checked at thresholds near
    zero. The other images are checked at the two stages' ``thresholds``.
    """
    with _thresholds(detector.model, 0, 0):
        scores = detector(made_up[0]).scores
    low = float(scores[_BOXES : _BOXES + 2].mean()) if len(scores) > _BOXES else 0
    lowered = 0 if len(heads_of(detector.model)) > 1 else low, low
    counts = [
        _compare(detector, session, made_up, lowered),
        _compare(detector, session, images, thresholds),
    ]
    for agreed, total in counts:
        if agreed < math.floor(AGREEMENT * total) or (total and not agreed):
            raise InputError(f"onnxruntime agrees with torch on only {agreed} of {total} boxes")
    return counts[0][0] + counts[1][0], counts[0][1] + counts[1][1]
