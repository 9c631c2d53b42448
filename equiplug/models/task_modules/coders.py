"""Between oriented boxes and the numbers that the heads regress."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from mmengine.registry import TASK_UTILS
from torch import Tensor

from ..point_pyramid import SIDE_IN_STRIDES
from ..rotated_boxes import on_device, reverse_heading, split_boxes, to_box_frame, unit_vectors


@TASK_UTILS.register_module()
class PointVectorCoder:
    """A box as four pairs: log size, offset of the centre in strides, heading, and axis.

    The axis is the unit vector at twice the angle, so it is the same for both ends of the box.
    """

    encodes_points = True

    def encode(self, points: Tensor, boxes: Tensor, strides: Tensor, heading: bool) -> Tensor:
        """(..., 2) points, (..., 5) boxes and (..., 1) strides, which broadcast, to (..., 4, 2)."""
        sides, angles = boxes[..., 2:4].clamp(min=1), boxes[..., 4]
        axis = unit_vectors(2 * angles)
        if not heading:  # the long side of a square box is a matter of chance
            axis *= (2 * (sides[..., :1] / sides[..., 1:]).log()).clamp(max=1)
        log_size = (sides / (SIDE_IN_STRIDES * strides)).log()
        offset = (boxes[..., :2] - points) / strides
        pairs = torch.broadcast_tensors(log_size, offset, unit_vectors(angles), axis)
        return torch.stack(pairs, dim=-2)

    def decode(self, points: Tensor, encoded: Tensor, strides: Tensor, heading: bool) -> Tensor:
        """Takes the pairs as (..., 8)."""
        log_size, offset, front, axis = encoded.split([2] * 4, dim=-1)
        sizes = SIDE_IN_STRIDES * strides * log_size.clamp(-4, 4).exp()
        angles = torch.atan2(axis[..., 1], axis[..., 0]) / 2
        boxes = torch.cat([points + strides * offset, sizes, angles[..., None]], dim=-1)
        return reverse_heading(boxes, to_box_frame(front, angles)[..., 0] < 0) if heading else boxes


@TASK_UTILS.register_module()
class BoxFrameCoder:
    """(..., 5) deltas in a box's own frame, which a rotation of the image leaves unchanged.

    They are the centre's shift in units of w and h, the logs of their growth, and the rotation.

    Args:
        scale_angle: Whether the rotation's unit shrinks for a thin box. The head sees every box
            stretched to one shape, where a thin one's small rotation looks large, as it is to IoU.
    """

    #: The sign that each delta takes when the box is viewed from its other end.
    parity = (-1, -1, 1, 1, 1)

    def __init__(
        self,
        target_stds: Sequence[float] = (0.1, 0.15, 0.15, 0.15, 0.15),
        scale_angle: bool = False,
    ) -> None:
        self.stds, self.scale_angle = tuple(target_stds), scale_angle

    def _units(self, sides: Tensor) -> Tensor:
        stds = on_device(self.stds, sides)
        if not self.scale_angle:
            return stds
        thinness = (2 * sides[..., 1:] / sides[..., :1]).clamp(max=1)
        return stds * F.pad(thinness, (4, 0), value=1)

    def encode(self, boxes: Tensor, targets: Tensor) -> Tensor:
        """The deltas with the smallest rotation that make each box its target's rectangle."""
        (centres, sides, angles), (aims, sizes, ends) = (split_boxes(x) for x in (boxes, targets))
        quarters = ((ends - angles) / (math.pi / 2)).round()
        sizes = torch.where(quarters % 2 == 0, sizes, sizes.flip(-1))
        shift = to_box_frame(aims - centres, angles[..., 0]) / sides
        rotation = ends - angles - quarters * (math.pi / 2)
        deltas = torch.cat([shift, (sizes / sides).log(), rotation], dim=-1)
        return deltas / self._units(sides)

    def decode(self, boxes: Tensor, deltas: Tensor) -> Tensor:
        centres, sides, angles = split_boxes(boxes)
        shift, growth, rotation = split_boxes(deltas * self._units(sides))
        centres = centres + to_box_frame(shift * sides, -angles[..., 0])
        return torch.cat([centres, sides * growth.clamp(-3, 3).exp(), angles + rotation], dim=-1)
