"""Which proposals the second stage trains on."""

from dataclasses import dataclass
from typing import Any

import torch
from mmdet.models.task_modules import AssignResult, SamplingResult
from mmengine.registry import TASK_UTILS


@TASK_UTILS.register_module()
@dataclass
class HardNegativeSampler:
    """Random positives, and the negatives that the RPN ranks highest: at most ``num`` in all."""

    num: int
    pos_fraction: float

    def sample(self, assigned: AssignResult, proposals: Any, gt: Any) -> SamplingResult:
        gt_inds, quota = assigned.gt_inds, round(self.num * self.pos_fraction)
        positives = torch.nonzero(gt_inds > 0)[:, 0]
        positives = positives[torch.randperm(len(positives), device=gt_inds.device)[:quota]]
        negatives = torch.nonzero(gt_inds == 0)[: self.num - quota, 0]
        is_gt = torch.zeros_like(gt_inds)
        return SamplingResult(positives, negatives, proposals.priors, gt.bboxes, assigned, is_gt)
