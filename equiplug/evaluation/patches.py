"""Accuracy and angle error of a patch classifier."""

from collections.abc import Sequence

import numpy as np
from mmengine.evaluator import BaseMetric
from mmengine.registry import METRICS

from ..structures.boxes import angle_distance


@METRICS.register_module()
class PatchMetric(BaseMetric):
    """``accuracy``, and ``angle_error`` in radians if both model and data have angles.

    The angle error counts every patch that has an angle, whether or not its class was right.

    Args:
        recall: Classes whose share of right answers is reported too, as ``recall_NAME``.
    """

    default_prefix = "patch"

    def __init__(self, recall: Sequence[str] = (), **kwargs: str) -> None:
        super().__init__(**kwargs)
        self.recall = recall

    def process(self, data_batch: dict, data_samples: Sequence[dict]) -> None:
        truths = (data_batch[key].tolist() for key in ("label", "angle", "period"))
        for found, *truth in zip(data_samples, *truths, strict=True):
            self.results.append((found["label"], found.get("angle", np.nan), *truth))

    def compute_metrics(self, results: list) -> dict[str, float]:
        found, found_angle, label, angle, period = np.array(results).T
        metrics = dict(accuracy=float(np.mean(found == label)))
        classes = list(self.dataset_meta["classes"])
        for name in self.recall:
            if name not in classes:
                raise ValueError(f"recall names {name!r}, but the classes are {classes}")
            wanted = classes.index(name)
            metrics[f"recall_{name}"] = float(np.mean(found[label == wanted] == wanted))
        errors = angle_distance(found_angle, angle, period)
        if np.isfinite(errors).any():
            metrics["angle_error"] = float(np.nanmean(errors))
        return metrics
