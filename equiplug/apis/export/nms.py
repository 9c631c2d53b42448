"""Greedy NMS of oriented boxes in standard operators, of which ONNX has only an upright one.

It keeps what ``nms_rotated`` keeps. Memory grows with the number of pairs that overlap.
"""

import torch
from torch import Tensor

from ...ops.rotated_iou import rotated_iou_reference
from .tracing import loop, map_chunks

#: This many boxes at a time look for their neighbours.
_BLOCK = 128


def _close_pairs(boxes: Tensor, groups: Tensor, threshold: float) -> tuple[Tensor, ...]:
    """The lower and the higher index of each pair in a group whose IoU is over the threshold."""
    cos, sin = boxes[:, 4:].cos().abs(), boxes[:, 4:].sin().abs()
    reach = (cos * boxes[:, 2:4] + sin * torch.cat([boxes[:, 3:4], boxes[:, 2:3]], dim=1)) / 2
    hulls = torch.cat([boxes[:, :2] - reach, boxes[:, :2] + reach], dim=1)
    order = hulls[:, 0].argsort()

    def search(rows: Tensor, order: Tensor, hulls: Tensor, boxes: Tensor, groups: Tensor) -> tuple:
        # The hulls are sorted by their left edges, so a block's neighbours are a run after it.
        block, places = hulls[rows], torch.arange(hulls.shape[0])
        right = torch.cat([block[:, 2], block.new_zeros(1)]).max()  # the example may be empty
        columns = torch.nonzero((places > rows[:1].sum()) & (hulls[:, 0] < right))[:, 0]
        run = hulls[columns]
        touch = (rows[:, None] < columns) & (run[:, 0] < block[:, 2:3])
        touch = touch & (run[:, 1] < block[:, 3:4]) & (block[:, 1:2] < run[:, 3])
        pairs = torch.nonzero(touch & (groups[order[rows]][:, None] == groups[order[columns]]))
        first, second = order[rows[pairs[:, 0]]], order[columns[pairs[:, 1]]]
        ious = rotated_iou_reference(boxes[first], boxes[second])
        close = torch.nonzero(ious > threshold)[:, 0]
        return first.minimum(second)[close], first.maximum(second)[close]

    none, context = (order[:0], order[:0].clone()), (order, hulls[order], boxes, groups)
    return map_chunks(search, boxes.shape[0], _BLOCK, none, context)  # type: ignore[arg-type]


def traced_nms_rotated(boxes: Tensor, scores: Tensor, groups: Tensor, threshold: float) -> Tensor:
    """The indices of the boxes that no kept, better box of their group overlaps, best first."""
    order = scores.argsort(descending=True)
    better, worse = _close_pairs(boxes[order], groups[order], threshold)

    def step(_: Tensor, kept: Tensor, better: Tensor, worse: Tensor) -> tuple[Tensor, Tensor]:
        # Each round settles at least one more link of every chain of overlapping boxes.
        losers = worse[torch.nonzero(kept[better] > 0)[:, 0]]
        survivors = torch.ones_like(kept).scatter(0, losers, torch.zeros_like(losers))
        return (survivors - kept).abs().sum() > 0, survivors

    (kept,) = loop(step, better.shape[0], [torch.ones_like(order)], [better, worse])  # type: ignore[arg-type]
    return order[torch.nonzero(kept > 0)[:, 0]]
