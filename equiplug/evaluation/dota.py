"""MMRotate's ``DOTAMetric`` for labels that are still corners, on which it would score zero."""

from collections.abc import Sequence
from typing import Any

import torch
from mmdet.structures.bbox import get_box_tensor
from mmrotate.evaluation import DOTAMetric

from ..structures.boxes import from_labels


class CornerDOTAMetric(DOTAMetric):
    def process(self, data_batch: Any, data_samples: Sequence[dict]) -> None:
        if self.predict_box_type == "rbox":
            keys = ("gt_instances", "ignored_instances")
            data_samples = [x | {key: _as_boxes(x[key]) for key in keys} for x in data_samples]
        super().process(data_batch, data_samples)


def _as_boxes(instances: dict) -> dict:
    if "bboxes" not in instances:
        return instances
    rows = get_box_tensor(instances["bboxes"]).cpu().numpy()
    return instances | dict(bboxes=torch.from_numpy(from_labels(rows, heading=False)).float())
