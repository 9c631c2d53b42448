"""Runs MMDetection's assigners and samplers, which take one image at a time, on padded batches."""

from dataclasses import dataclass
from typing import Any

import torch
from mmdet.models.task_modules import AssignResult
from mmengine.structures import InstanceData
from torch import Tensor

from ..instances import IGNORED, GroundTruth, padded
from .assigners import Assignment


def _objects(truth: GroundTruth, image: int, ignored: bool = False) -> InstanceData:
    labels = truth.labels[image]
    rows = labels == IGNORED if ignored else labels >= 0
    return InstanceData(bboxes=truth.boxes[image, rows], labels=labels[rows])


@dataclass
class StockAssigner:
    assigner: Any

    def assign_batch(self, priors: Tensor, is_real: Tensor, truth: GroundTruth) -> Assignment:
        gt_inds, ious = is_real.long() - 1, torch.zeros_like(priors[..., 0])
        for image, rows in enumerate(is_real):
            objects = _objects(truth, image), _objects(truth, image, ignored=True)
            result = self.assigner.assign(InstanceData(priors=priors[image, rows]), *objects)
            gt_inds[image, rows], ious[image, rows] = result.gt_inds, result.max_overlaps
        return Assignment(gt_inds, ious)


@dataclass
class StockSampler:
    sampler: Any

    def sample_batch(
        self, priors: Tensor, assigned: Assignment, truth: GroundTruth
    ) -> tuple[Tensor, Tensor]:
        boxes, gt_inds = [], []
        for image, (inds, ious) in enumerate(zip(*assigned, strict=True)):
            objects, labels = _objects(truth, image), truth.labels[image, (inds - 1).clamp(min=0)]
            result = AssignResult(len(objects), inds, ious, labels.masked_fill(inds <= 0, -1))
            drawn = self.sampler.sample(result, InstanceData(priors=priors[image]), objects)
            boxes.append(torch.cat([drawn.pos_priors, drawn.neg_priors]))
            gt_inds.append(torch.cat([drawn.pos_assigned_gt_inds + 1, 0 * drawn.neg_inds]))
        return padded(boxes, 1), padded(gt_inds, -1)
