"""AP50 and AP75 for each class, which MMDetection's ``CocoMetric`` only logs."""

import contextlib
import io
import json
from pathlib import Path

from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

_THRESHOLDS = {"AP50": 0, "AP75": 5}  # places among COCO's ten


def class_scores(labels: Path, detections: Path) -> dict[str, dict[str, float]]:
    """``{"AP50": {class: AP}, "AP75": ...}`` from COCO-format files, for the classes that occur."""
    found = json.loads(detections.read_text(encoding="utf-8"))
    with contextlib.redirect_stdout(io.StringIO()):
        truth = COCO(str(labels))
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
