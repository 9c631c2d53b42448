"""What ``test_cfg`` means to the oriented heads: score threshold, NMS and limits."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..ops.library import has_kernels
from ..ops.rotated_iou import nms_rotated
from .instances import PADDING, BatchedDetections
from .rotated_boxes import on_device, regularise, take_rows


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


def may_wait(x: Tensor) -> bool:
    """Whether dropping padding pays for a wait: a CPU has none, and NMS without kernels is slow."""
    return x.is_cpu or not (x.is_meta or has_kernels(x))


def top_candidates(scores: Tensor, cfg: Any) -> tuple[Tensor, Tensor, Tensor]:
    """The rows, scores and labels of each image's best ``nms_pre`` of the (N, n, classes) scores.

    Those that do not beat ``score_thr`` are padding.
    """
    flat, threshold, classes = scores.flatten(1), cfg.get("score_thr", 0), scores.shape[2]
    # A diverged model's NaN would sort first.
    flat = torch.where(flat > threshold, flat, -1)
    count: Any = (flat >= 0).long().sum(dim=1).max() if may_wait(flat) else flat.shape[1]
    best, index = flat.topk(min(count, cfg["nms_pre"]) if cfg.get("nms_pre", -1) > 0 else count)
    return index // classes, best, torch.where(best >= 0, index % classes, PADDING)


def large_enough(boxes: Tensor, cfg: Any) -> Tensor:
    return boxes[..., 2].minimum(boxes[..., 3]) > cfg.get("min_bbox_size", -1)


def nms_groups(labels: Tensor, cfg: Any) -> Tensor:
    """Only boxes of one group suppress each other."""
    return labels.clamp(max=0) if cfg["nms"].get("class_agnostic") else labels


def _best_first(
    boxes: Tensor, scores: Tensor, labels: Tensor, kept: Tensor, limit: int = -1
) -> tuple[Tensor, Tensor, Tensor]:
    scores, order = torch.where(kept, scores, -1).sort(dim=1, descending=True, stable=True)
    if limit > 0:
        scores, order = scores[:, :limit], order[:, :limit]
    labels = torch.where(scores >= 0, labels.gather(1, order), PADDING)
    return take_rows(boxes, order), scores, labels


def postprocess(
    boxes: Tensor, scores: Tensor, labels: Tensor, cfg: Any, heading: bool, samples: Sequence = ()
) -> BatchedDetections:
    """The (N, n) candidates that survive NMS. With ``samples``, in their images' own pixels."""
    limit = cfg.get("max_per_img", -1)
    found = _best_first(boxes, scores, labels, (labels >= 0) & large_enough(boxes, cfg))
    kept = nms_rotated(found[0], nms_groups(found[2], cfg), cfg["nms"]["iou_threshold"], limit)
    boxes, scores, labels = _best_first(*found, kept, limit)
    factors = on_device([[x.scale_factor] for x in samples], boxes) if samples else None
    return BatchedDetections(regularise(boxes, heading, factors), scores, labels)
