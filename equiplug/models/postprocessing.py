"""What ``test_cfg`` means to the oriented heads: score threshold, NMS and limits."""

from typing import Any

import torch
from mmengine.structures import InstanceData
from torch import Tensor

from ..structures.nms import nms_rotated
from .rotated_boxes import regularise, to_numpy


def check_keys(cfg: Any, name: str, *known: str) -> None:
    """Refuses the settings in ``cfg`` that nothing would read."""
    if unknown := sorted(set(cfg or ()) - set(known)):
        raise ValueError(f"{name} cannot honour {', '.join(unknown)}; it takes {', '.join(known)}")


def check_test_cfg(cfg: Any, name: str, *more: str) -> None:
    check_keys(cfg, name, "score_thr", "nms_pre", "min_bbox_size", "nms", "max_per_img", *more)
    nms = (cfg or {}).get("nms") or {}
    check_keys(nms, f"{name}.nms", "type", "iou_threshold", "class_agnostic")
    if cfg and (nms.get("type", "nms_rotated") != "nms_rotated" or "iou_threshold" not in nms):
        raise ValueError(f"{name}.nms needs type='nms_rotated' and an iou_threshold, unlike {nms}")


def top_candidates(scores: Tensor, cfg: Any) -> tuple[Tensor, Tensor]:
    """Rows and classes of the best ``nms_pre`` of the (n, classes) scores over ``score_thr``."""
    rows, labels = torch.nonzero(scores > cfg.get("score_thr", 0)).unbind(dim=1)
    if 0 < cfg.get("nms_pre", -1) < len(rows):
        best = scores[rows, labels].topk(cfg["nms_pre"]).indices
        return rows[best], labels[best]
    return rows, labels


def large_enough(boxes: Tensor, cfg: Any) -> Tensor:
    return boxes[:, 2].minimum(boxes[:, 3]) > cfg.get("min_bbox_size", -1)


def nms_groups(labels: Tensor, cfg: Any) -> Tensor:
    """Only boxes of one group suppress each other."""
    return torch.zeros_like(labels) if cfg["nms"].get("class_agnostic") else labels


def postprocess(
    boxes: Tensor, scores: Tensor, labels: Tensor, cfg: Any, heading: bool, scale_factor: Any
) -> InstanceData:
    """The candidates that survive NMS, best first, with their boxes regularised."""
    large = large_enough(boxes, cfg)
    boxes, scores, labels = boxes[large], scores[large], labels[large]
    groups = nms_groups(labels, cfg)
    threshold, limit = cfg["nms"]["iou_threshold"], cfg.get("max_per_img", -1)
    order = nms_rotated(to_numpy(boxes), to_numpy(scores), to_numpy(groups), threshold)
    kept = torch.as_tensor(order[:limit] if limit > 0 else order, device=boxes.device)
    boxes = regularise(boxes[kept], heading, scale_factor)
    return InstanceData(bboxes=boxes, scores=scores[kept], labels=labels[kept])
