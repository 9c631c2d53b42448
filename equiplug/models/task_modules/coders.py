"""Between oriented boxes and the numbers that the heads regress."""

import math
from collections.abc import Sequence

import torch
from mmengine.registry import TASK_UTILS
from torch import Tensor

from ..rotated_boxes import SIDE_IN_STRIDES, reverse_heading, to_box_frame, unit_vectors


@TASK_UTILS.register_module()
class PointVectorCoder:
    """A box as four pairs: log size, offset of the centre in strides, heading, and axis.

    The axis is the unit vector at twice the angle, so it is the same for both ends of the box.
    """

    encodes_points = True

    def encode(self, points: Tensor, boxes: Tensor, stride: int, heading: bool) -> Tensor:
        """(n, 2) points and (n, 5) boxes to (n, 8)."""
        sides, axis = boxes[:, 2:4].clamp(min=1), unit_vectors(2 * boxes[:, 4])
        if not heading:  # the long side of a square box is a matter of chance
            axis *= (2 * (sides[:, :1] / sides[:, 1:]).log()).clamp(max=1)
        log_size = (sides / (SIDE_IN_STRIDES * stride)).log()
        offset = (boxes[:, :2] - points) / stride
        return torch.cat([log_size, offset, unit_vectors(boxes[:, 4]), axis], dim=1)

    def decode(self, points: Tensor, encoded: Tensor, stride: int, heading: bool) -> Tensor:
        log_size, offset, front, axis = encoded.split(2, dim=1)
        sizes = SIDE_IN_STRIDES * stride * log_size.clamp(-4, 4).exp()
        angles = torch.atan2(axis[:, 1], axis[:, 0]) / 2
        boxes = torch.cat([points + stride * offset, sizes, angles[:, None]], dim=1)
        backwards = to_box_frame(front, angles)[:, 0] < 0
        return reverse_heading(boxes, backwards) if heading else boxes


@TASK_UTILS.register_module()
class BoxFrameCoder:
    """(n, 5) deltas in a box's own frame, which a rotation of the image leaves unchanged.

    They are the centre's shift in units of w and h, the logs of their growth, and the rotation.
    """

    #: The sign that each delta takes when the box is viewed from its other end.
    parity = (-1, -1, 1, 1, 1)

    def __init__(self, target_stds: Sequence[float] = (0.1, 0.15, 0.15, 0.15, 0.15)) -> None:
        self.stds = tuple(target_stds)

    def encode(self, boxes: Tensor, targets: Tensor) -> Tensor:
        """The deltas with the smallest rotation that make each box its target's rectangle."""
        quarters = ((targets[:, 4:] - boxes[:, 4:]) / (math.pi / 2)).round()
        sizes = torch.where(quarters % 2 == 0, targets[:, 2:4], targets[:, 2:4].flip(1))
        shift = to_box_frame(targets[:, :2] - boxes[:, :2], boxes[:, 4]) / boxes[:, 2:4]
        rotation = targets[:, 4:] - boxes[:, 4:] - quarters * (math.pi / 2)
        deltas = torch.cat([shift, (sizes / boxes[:, 2:4]).log(), rotation], dim=1)
        return deltas / boxes.new_tensor(self.stds)

    def decode(self, boxes: Tensor, deltas: Tensor) -> Tensor:
        shift, growth, rotation = (deltas * boxes.new_tensor(self.stds)).split([2, 2, 1], dim=1)
        centres = boxes[:, :2] + to_box_frame(shift * boxes[:, 2:4], -boxes[:, 4])
        sizes = boxes[:, 2:4] * growth.clamp(-3, 3).exp()
        return torch.cat([centres, sizes, boxes[:, 4:] + rotation], dim=1)
