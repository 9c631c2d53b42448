"""Average precision of oriented boxes, and the error of their angles."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from mmdet.evaluation.functional import average_precision
from mmdet.structures.bbox import get_box_tensor
from mmengine.evaluator import BaseMetric
from mmengine.registry import METRICS

from ..structures.boxes import angle_distance, from_labels, le90
from ..structures.iou import best_matches

#: A box whose sides are within this ratio has no long axis that a label could be trusted for.
_SQUARE = 1.15


@dataclass
class _Matches:
    """One class in one image: an entry for each detection, best first, and a count of objects."""

    scores: np.ndarray
    ious: np.ndarray  # with the object that it overlaps most
    objects: np.ndarray  # that one's index; those from `count` on are ignored
    angle_errors: np.ndarray
    count: int

    def judge(self, threshold: float) -> tuple[np.ndarray, np.ndarray]:
        """Which are true and which are false. One on an ignored object is neither."""
        hits = self.ious >= threshold
        counted = np.flatnonzero(hits & (self.objects < self.count))
        true = np.zeros(len(hits), bool)
        true[counted[np.unique(self.objects[counted], return_index=True)[1]]] = True
        return true, ~true & (~hits | (self.objects < self.count))


@dataclass
class Curve:
    """One class's falling scores, and how many detections down to each are true and false."""

    scores: np.ndarray
    true: np.ndarray
    false: np.ndarray
    objects: int

    @property
    def recall(self) -> np.ndarray:
        return self.true / self.objects

    @property
    def precision(self) -> np.ndarray:
        return self.true / np.maximum(self.true + self.false, 1)


@METRICS.register_module()
class OrientedMetric(BaseMetric):
    """The AP of MMRotate's ``DOTAMetric``, in one process and with the AP of each class.

    It reports ``AP50`` and so on, their mean ``mAP``, ``AP50/CLASS``, and ``angle_error``: the
    mean angle between the axes of a true detection and its object, in radians, at the first
    threshold. Without ``heading``, either axis of a square will do.

    Args:
        eval_mode: ``"11points"``, as in ``DOTAMetric``, or ``"area"``.
        heading: Whether boxes have a front, which needs labels as corners. A box that points
            backwards is still a true detection, and ``reversed`` is the share of those.
    """

    default_prefix = "dota"

    def __init__(
        self,
        iou_thrs: float | Sequence[float] = (0.5, 0.75),
        eval_mode: str = "11points",
        heading: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.thresholds = np.atleast_1d(iou_thrs).tolist()
        if not self.thresholds or not all(0 < t <= 1 for t in self.thresholds):
            raise ValueError(f"iou_thrs must be above 0 and at most 1, not {iou_thrs}")
        if eval_mode not in ("11points", "area"):
            raise ValueError(f"eval_mode must be '11points' or 'area', not {eval_mode!r}")
        self.eval_mode, self.heading = eval_mode, heading

    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        for sample in data_samples:
            if "bboxes" not in sample["gt_instances"]:
                raise ValueError("OrientedMetric needs labels: load them in the test pipeline")
            found = sample["pred_instances"]
            parts = [_arrays(found)]
            parts += [
                _arrays(sample[key], self.heading) for key in ("gt_instances", "ignored_instances")
            ]
            scores = found["scores"].cpu().numpy()
            self.results.append(
                [
                    self._match(
                        scores[parts[0][1] == c], *(boxes[labels == c] for boxes, labels in parts)
                    )
                    for c in range(len(self.dataset_meta["classes"]))
                ]
            )

    def _match(
        self, scores: np.ndarray, found: np.ndarray, truth: np.ndarray, ignored: np.ndarray
    ) -> _Matches:
        order = np.argsort(-scores)
        found, objects = found[order], np.concatenate([truth, ignored])
        match, ious = best_matches(found, objects)
        if not self.heading:
            found, objects = le90(found), le90(objects)
        *_, width, height, angles = np.append(objects, np.full((1, 5), np.nan), axis=0)[match].T
        periods = np.where(width < _SQUARE * height, math.pi / 2, math.pi)
        errors = angle_distance(found[:, 4], angles, 2 * math.pi if self.heading else periods)
        return _Matches(scores[order], ious, match, errors, len(truth))

    def compute_metrics(self, results: list) -> dict[str, float]:
        means: dict[str, float] = {}
        details: dict[str, float] = {}
        for threshold in self.thresholds:
            key = f"AP{round(100 * threshold):02d}"
            scores = {
                f"{key}/{name}": float(average_precision(x.recall, x.precision, self.eval_mode))
                for name, x in self.curves(results, threshold).items()
            }
            means[key] = float(np.mean(list(scores.values()) or 0))
            details |= scores
        metrics = dict(mAP=float(np.mean(list(means.values()))), **means)
        errors = [
            m.angle_errors[m.judge(self.thresholds[0])[0]] for image in results for m in image
        ]
        if sum(map(len, errors)):
            angles = np.concatenate(errors)
            metrics["angle_error"] = float(np.minimum(angles, math.pi - angles).mean())
            if self.heading:
                metrics["reversed"] = float((angles > math.pi / 2).mean())
        return metrics | details

    def curves(self, results: list, threshold: float) -> dict[str, Curve]:
        """At this IoU, for each class that has objects."""
        curves = {}
        for name, images in zip(
            self.dataset_meta["classes"], zip(*results, strict=True), strict=True
        ):
            scores = np.concatenate([m.scores for m in images])
            order = np.argsort(-scores)
            verdicts = np.concatenate([m.judge(threshold) for m in images], axis=1)
            true, false = verdicts[:, order].cumsum(axis=1)
            if objects := sum(m.count for m in images):
                curves[name] = Curve(scores[order], true, false, objects)
        return curves


def _arrays(instances: dict, heading: bool = False) -> tuple[np.ndarray, np.ndarray]:
    boxes = get_box_tensor(instances["bboxes"]).cpu().numpy()
    return from_labels(boxes, heading), instances["labels"].cpu().numpy()
