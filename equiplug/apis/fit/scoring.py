"""Scores a predictor's detections on the val images, and chooses its score threshold."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch

from ...datasets.formats.labels import LabelledImage
from ...evaluation.oriented import Curve, OrientedMetric
from ...structures.boxes import to_boxes, to_quads
from ...structures.iou import best_matches
from ..predictor import DEFAULT_SCORE_THR, Result
from .fingerprint import corners_of

#: Detections are scored from the first of these on, and the threshold is one of them.
THRESHOLDS = np.arange(5, 96) / 100
#: Thresholds whose F1 is within this of the best are as good, given the noise of a val set.
_AS_GOOD = 0.005
_MATCH_IOU = 0.5


@dataclass(frozen=True)
class Example:
    """An image with its labels and its detections. A label of -1 is a class that is left out."""

    image: LabelledImage
    quads: np.ndarray
    labels: np.ndarray
    result: Result

    @classmethod
    def of(cls, image: LabelledImage, result: Result, labels: dict[str, int]) -> "Example":
        numbers = np.array([labels.get(name.casefold(), -1) for name in image.names], int)
        return cls(image, corners_of(image, result.boxes.shape[1] == 5), numbers, result)


class Scores:
    def __init__(self, examples: Sequence[Example], classes: Sequence[str], heading: bool) -> None:
        metric = OrientedMetric(eval_mode="area", heading=heading)
        metric.dataset_meta = dict(classes=classes)
        metric.process(None, list(map(_as_sample, examples)))
        self.classes = classes
        self._metrics = metric.compute_metrics(metric.results)
        #: At IoU 0.5, for each class that has objects.
        self.curves = metric.curves(metric.results, _MATCH_IOU)
        true, found, objects = np.sum([_counts(x) for x in self.curves.values()], axis=0)
        #: Over all classes, at each of the thresholds.
        self.precision, self.recall = true / np.maximum(found, 1), true / objects
        self.f1 = 2 * true / (found + objects)
        good = THRESHOLDS[self.f1 >= self.f1.max() - _AS_GOOD]
        self.score_thr = float(good[len(good) // 2]) if self.f1.any() else DEFAULT_SCORE_THR
        #: Labels by row and detections by column. The last row and column are the background.
        self.confusion = np.sum([_confusion(x, len(classes), self.score_thr) for x in examples], 0)
        self._is_oriented = examples[0].result.boxes.shape[1] == 5

    def summary(self) -> dict:
        """AP, precision and recall are in points, and the angle's error is in degrees."""
        metrics, at = self._metrics, np.searchsorted(THRESHOLDS, self.score_thr)
        by_class = {}
        for name, curve in self.curves.items():
            true, found, objects = _counts(curve)[:, at].tolist()
            shares = {key: metrics[f"{key}/{name}"] for key in ("AP50", "AP75")}
            shares |= dict(precision=true / max(found, 1), recall=true / objects)
            by_class[name] = dict(objects=objects) | _points(shares)
        shares = {key: metrics[key] for key in ("AP50", "AP75", "reversed") if key in metrics}
        summary: dict = _points(shares | dict(precision=self.precision[at], recall=self.recall[at]))
        if self._is_oriented and "angle_error" in metrics:
            summary["angle_error"] = round(float(np.degrees(metrics["angle_error"])), 2)
        return summary | dict(score_thr=self.score_thr, classes=by_class)


def _points(shares: dict[str, float]) -> dict[str, float]:
    return {key: round(100 * float(share), 2) for key, share in shares.items()}


def _as_sample(example: Example) -> dict:
    """In the form that a test loop gives a metric, with upright boxes as oriented ones."""

    def instances(chosen: np.ndarray) -> dict:
        quads, labels = example.quads[chosen].reshape(-1, 8), example.labels[chosen]
        return dict(bboxes=torch.tensor(quads), labels=torch.tensor(labels))

    result, ignored = example.result, example.image.ignored
    found = dict(
        bboxes=to_boxes(to_quads(result.boxes)), scores=result.scores, labels=result.labels
    )
    return dict(
        pred_instances={key: torch.tensor(values) for key, values in found.items()},
        gt_instances=instances(~ignored),
        ignored_instances=instances(ignored),
    )


def _counts(curve: Curve) -> np.ndarray:
    """True detections, all detections and objects, at each of the thresholds."""
    kept = np.searchsorted(-curve.scores, -THRESHOLDS, side="right")
    true, false = (np.append(0, counts)[kept] for counts in (curve.true, curve.false))
    return np.stack([true, true + false, np.full(len(kept), curve.objects)])


def _confusion(example: Example, count: int, score_thr: float) -> np.ndarray:
    """Each object goes to the best-scoring detection on it, whatever that one's class."""
    matrix, result = np.zeros((count + 1, count + 1), int), example.result
    kept = result.scores >= score_thr
    matches, ious = best_matches(result.boxes[kept], to_boxes(example.quads))
    counted = ~example.image.ignored & (example.labels >= 0)
    missed = counted.copy()
    for label, match, iou in zip(result.labels[kept], matches, ious, strict=True):
        if iou >= _MATCH_IOU and missed[match]:
            matrix[example.labels[match], label] += 1
            missed[match] = False
        elif iou < _MATCH_IOU or counted[match]:
            matrix[count, label] += 1
    np.add.at(matrix[:, count], example.labels[missed], 1)
    return matrix
