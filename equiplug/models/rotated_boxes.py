"""Geometry of the (..., 5) tensors of (cx, cy, w, h, angle) that the oriented heads compute on."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from ..structures.boxes import le90


def on_device(values: Any, like: Tensor) -> Tensor:
    """Numbers as a tensor with the dtype and device of ``like``, without a wait for that device."""
    return torch.tensor(values, dtype=like.dtype, device="cpu").to(like.device, non_blocking=True)


def take_rows(values: Tensor, rows: Tensor) -> Tensor:
    """Picks the (N, k) rows of each image's (N, n, columns) values."""
    return values.gather(1, rows[..., None].expand(-1, -1, values.shape[2]))


def split_boxes(boxes: Tensor) -> Sequence[Tensor]:
    """Centres, sides and angles. ONNX needs each part's size, as it may not know the total."""
    return boxes.split([2, 2, 1], dim=-1)


def to_box_frame(vectors: Tensor, angles: Tensor) -> Tensor:
    """The components of (..., 2) vectors along w and along h of boxes at these angles."""
    (x, y), cos, sin = vectors.unbind(-1), angles.cos(), angles.sin()
    return torch.stack([x * cos + y * sin, y * cos - x * sin], dim=-1)


def unit_vectors(angles: Tensor) -> Tensor:
    return torch.stack([angles.cos(), angles.sin()], dim=-1)


def reverse_heading(boxes: Tensor, mask: Tensor) -> Tensor:
    """Rotates the boxes under ``mask`` by 180°."""
    return torch.cat(
        [boxes[..., :4], boxes[..., 4:] + math.pi * mask[..., None].to(boxes.dtype)], dim=-1
    )


def regularise(boxes: Tensor, heading: bool, scale_factors: Tensor | None = None) -> Tensor:
    """Undoes any resize, and makes the boxes le90, or with ``heading`` their angles -pi to pi."""
    centres, sizes, angles = split_boxes(boxes)
    if scale_factors is not None:
        centres, sizes = centres / scale_factors, sizes / scale_factors.mean(-1, keepdim=True)
    boxes = torch.cat([centres, sizes, (angles + math.pi) % (2 * math.pi) - math.pi], dim=-1)
    return boxes if heading else le90(boxes, torch)
