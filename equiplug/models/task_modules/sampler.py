"""Chooses the boxes that the second stage trains on."""

from typing import Any, NamedTuple

import torch
from mmdet.structures.bbox import get_box_tensor
from torch import Tensor

from ...structures.iou import best_matches
from ..oriented import array, half_turn, true_boxes
from .bbox_coder import decode


class Examples(NamedTuple):
    boxes: Tensor
    targets: Tensor
    labels: Tensor  # -1 for background


def choose(proposals: Any, sample: Any, cfg: Any, heading: bool) -> Examples:
    """Random proposals on objects and the best on background, each seen from a random end.

    A shaken copy of each label joins the proposals, so that training need not wait for the RPN.
    """
    proposed = get_box_tensor(proposals.bboxes)
    truth = true_boxes(sample.gt_instances, heading).to(proposed.dtype)
    boxes = torch.cat([proposed, decode(truth, torch.randn_like(truth))])
    ignored = sample.get("ignored_instances", ())
    objects = torch.cat([truth, true_boxes(ignored, False)]) if len(ignored) else truth
    match, iou = (
        torch.as_tensor(values, device=boxes.device)
        for values in best_matches(array(boxes), array(objects))
    )
    hits = iou >= cfg.assigner.pos_iou_thr
    on, off = (mask.nonzero()[:, 0] for mask in (hits & (match < len(truth)), ~hits))
    positives = round(cfg.sampler.num * cfg.sampler.pos_fraction)
    on = on[torch.randperm(len(on), device=on.device)[:positives]]
    off = off[: cfg.sampler.num - positives]
    chosen = boxes[torch.cat([on, off])]
    return Examples(
        half_turn(chosen, torch.rand_like(chosen[:, 0]) < 0.5),
        torch.cat([truth[match[on]], boxes[off]]),
        torch.cat([sample.gt_instances.labels[match[on]], torch.full_like(off, -1)]),
    )
