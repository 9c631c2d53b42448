"""COCO's AP."""

import contextlib
import io
import json
from pathlib import Path
from typing import Any

import numpy as np
from mmdet.evaluation import CocoMetric
from mmengine.registry import METRICS
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from ..datasets.coco_dataset import CocoIndex

_THRESHOLDS = {"AP50": 0, "AP75": 5}  # places among COCO's ten


@METRICS.register_module()
class CocoFileMetric(CocoMetric):
    """MMDetection's ``CocoMetric``, which reads its file as ``CocoFileDataset`` does."""

    def __init__(self, ann_file: str | None = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if ann_file is not None:
            self._coco_api = CocoIndex(ann_file, self.backend_args)

    def compute_metrics(self, results: list) -> dict[str, float]:
        if isinstance(self._coco_api, CocoIndex):
            # pycocotools sorts the ids, and CocoMetric names each class's AP by their order.
            ids = self._coco_api.get_cat_ids(self.dataset_meta["classes"])
            self.cat_ids, places = sorted(ids), np.argsort(np.argsort(ids))
            results = [(gt, dict(found, labels=places[found["labels"]])) for gt, found in results]
        return super().compute_metrics(results)


def class_scores(labels: Path, detections: Path) -> dict[str, dict[str, float]]:
    """``{"AP50": {class: AP}, "AP75": ...}`` from COCO-format files, for the classes that occur.

    ``CocoMetric`` only logs these.
    """
    found = json.loads(detections.read_text(encoding="utf-8"))
    with contextlib.redirect_stdout(io.StringIO()):
        truth = CocoIndex(str(labels))
        results = truth.loadRes(found) if found else COCO()
        evaluation = COCOeval(truth, results, "bbox")
        evaluation.evaluate()
        evaluation.accumulate()
    names = [truth.cats[category]["name"] for category in evaluation.params.catIds]
    # Over all recalls, for objects of any area and 100 detections. An absent class has -1.
    precision = evaluation.eval["precision"][:, :, :, 0, -1].mean(axis=1)
    return {
        metric: {name: float(ap) for name, ap in zip(names, precision[i], strict=True) if ap >= 0}
        for metric, i in _THRESHOLDS.items()
    }
