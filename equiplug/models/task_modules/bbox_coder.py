"""A change of an oriented box, in its own frame: (n, 5), each of about unit size.

The five are the centre's step in units of w and h, the logs of their growth, and the turn.
"""

import math

import torch
from torch import Tensor

from ..oriented import to_frame

_SCALE = (0.1, 0.15, 0.15, 0.15, 0.15)
#: What each is multiplied by when the box is seen from its other end.
PARITY = (-1, -1, 1, 1, 1)


def encode(boxes: Tensor, targets: Tensor) -> Tensor:
    """The change with the smallest turn that makes each box its target's rectangle."""
    quarters = ((targets[:, 4:] - boxes[:, 4:]) / (math.pi / 2)).round()
    sizes = torch.where(quarters % 2 == 0, targets[:, 2:4], targets[:, 2:4].flip(1))
    step = to_frame(targets[:, :2] - boxes[:, :2], boxes[:, 4]) / boxes[:, 2:4]
    turn = targets[:, 4:] - boxes[:, 4:] - quarters * (math.pi / 2)
    return torch.cat([step, (sizes / boxes[:, 2:4]).log(), turn], dim=1) / boxes.new_tensor(_SCALE)


def decode(boxes: Tensor, change: Tensor) -> Tensor:
    step, growth, turn = (change * boxes.new_tensor(_SCALE)).split(2, dim=1)
    centres = boxes[:, :2] + to_frame(step * boxes[:, 2:4], -boxes[:, 4])
    return torch.cat([centres, boxes[:, 2:4] * growth.clamp(-3, 3).exp(), boxes[:, 4:] + turn], 1)
