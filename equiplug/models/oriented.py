"""Between MMDetection's samples and the (n, 5) tensors that our oriented heads compute on."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmdet.structures.bbox import get_box_tensor
from mmengine.structures import InstanceData
from torch import Tensor

from ..structures.boxes import from_labels, le90
from ..structures.nms import nms_rotated

#: A level answers for objects whose mean side is about this many strides.
SIDE_IN_STRIDES = 4


def array(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy()


def true_boxes(instances: Any, heading: bool) -> Tensor:
    """With ``heading`` w lies along the heading; without, it is the long side."""
    given = get_box_tensor(instances.bboxes)
    boxes = from_labels(array(given), heading)
    return given.new_tensor(boxes if heading else le90(boxes))


def nearest_level(sides: Tensor, strides: Sequence[int]) -> Tensor:
    """For each row of (w, h), the index of the stride that suits it best."""
    ideal = (sides.prod(dim=1, keepdim=True).sqrt() / SIDE_IN_STRIDES).log()
    return (ideal - sides.new_tensor(strides).log()).abs().argmin(dim=1)


def to_frame(vectors: Tensor, angles: Tensor) -> Tensor:
    """(..., 2) vectors as a box at that angle sees them: along w, then along h."""
    (x, y), cos, sin = vectors.unbind(-1), angles.cos(), angles.sin()
    return torch.stack([x * cos + y * sin, y * cos - x * sin], dim=-1)


def unit_vectors(angles: Tensor) -> Tensor:
    return torch.stack([angles.cos(), angles.sin()], dim=-1)


def half_turn(boxes: Tensor, where: Tensor) -> Tensor:
    return torch.cat([boxes[:, :4], boxes[:, 4:] + math.pi * where[:, None]], dim=1)


def detections(found: Sequence[Tensor], cfg: Any, heading: bool, scale: Any) -> InstanceData:
    """Of boxes, scores and labels, those that ``cfg`` keeps, before any resize by ``scale``.

    Angles are le90, or with ``heading`` from -pi to pi.
    """
    boxes, scores, labels = found
    sure = scores > cfg.get("score_thr", 0)
    boxes, scores, labels = boxes[sure], scores[sure], labels[sure]
    kept = nms_rotated(array(boxes), array(scores), array(labels), cfg.nms.iou_threshold)
    chosen = torch.as_tensor(kept[: cfg.max_per_img], device=boxes.device)
    centres, sizes, angles = boxes[chosen].split(2, dim=1)
    if scale is not None:
        factors = boxes.new_tensor(scale)
        centres, sizes = centres / factors, sizes / factors.mean()
    boxes = torch.cat([centres, sizes, (angles + math.pi) % (2 * math.pi) - math.pi], dim=1)
    boxes = boxes if heading else boxes.new_tensor(le90(array(boxes)))
    return InstanceData(bboxes=boxes, scores=scores[chosen], labels=labels[chosen])
