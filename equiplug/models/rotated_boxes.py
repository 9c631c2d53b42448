"""Geometry of the (n, 5) tensors of (cx, cy, w, h, angle) that the oriented heads compute on."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmdet.structures.bbox import get_box_tensor
from torch import Tensor

from ..structures.boxes import from_labels, le90

#: A pyramid level detects the objects whose mean side is about this many of its strides.
SIDE_IN_STRIDES = 4


def to_numpy(tensor: Tensor) -> np.ndarray:
    return tensor.detach().cpu().numpy()


def gt_boxes(instances: Any, heading: bool) -> Tensor:
    """The labelled boxes. With ``heading`` w lies along the heading; else it is the long side."""
    given = get_box_tensor(instances.bboxes)
    boxes = from_labels(to_numpy(given), heading)
    return given.new_tensor(boxes if heading else le90(boxes))


def nearest_level(sides: Tensor, strides: Sequence[int]) -> Tensor:
    """For each row of (w, h), the index of the stride that suits it best."""
    ideal = (sides.prod(dim=1, keepdim=True).sqrt() / SIDE_IN_STRIDES).log()
    return (ideal - sides.new_tensor(strides).log()).abs().argmin(dim=1)


def to_box_frame(vectors: Tensor, angles: Tensor) -> Tensor:
    """The components of (..., 2) vectors along w and along h of boxes at these angles."""
    x, y, cos, sin = vectors[..., 0], vectors[..., 1], angles.cos(), angles.sin()
    return torch.stack([x * cos + y * sin, y * cos - x * sin], dim=-1)


def unit_vectors(angles: Tensor) -> Tensor:
    return torch.stack([angles.cos(), angles.sin()], dim=-1)


def reverse_heading(boxes: Tensor, mask: Tensor) -> Tensor:
    """Rotates the boxes under ``mask`` by 180°."""
    return torch.cat([boxes[:, :4], boxes[:, 4:] + math.pi * mask[:, None]], dim=1)


def regularise(boxes: Tensor, heading: bool, scale_factor: Any = None) -> Tensor:
    """Undoes any resize, and makes the boxes le90, or with ``heading`` their angles -pi to pi."""
    centres, sizes, angles = boxes.split([2, 2, 1], dim=1)
    if scale_factor is not None:
        factors = scale_factor if torch.is_tensor(scale_factor) else boxes.new_tensor(scale_factor)
        centres, sizes = centres / factors, sizes / factors.mean()
    boxes = torch.cat([centres, sizes, (angles + math.pi) % (2 * math.pi) - math.pi], dim=1)
    return boxes if heading else le90(boxes, torch)
