"""The loss and the decoding of a patch's angle.

Angles count modulo a period: 2 pi for a heading, or pi for an axis. An unknown angle is NaN.
"""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from ...ops.constants import table_dtype


def _angle_of(vectors: Tensor) -> Tensor:
    """Returns each vector's angle. A very short vector gets no gradient, which would be huge."""
    vectors = vectors.to(table_dtype(vectors.dtype))
    short = vectors.norm(dim=-1, keepdim=True) < 1e-3
    x, y = torch.where(short, vectors.detach(), vectors).unbind(-1)
    return torch.atan2(y, x.masked_fill((x == 0) & (y == 0), 1))


def angle_loss(vectors: Tensor, angles: Tensor, periods: Tensor) -> Tensor:
    """Returns the mean loss of (N, 2) vectors against the known angles, modulo their periods.

    The first term is the chord between the two angles. It has no gradient for a vector that
    points backwards, so the second term shortens such a vector until another orientation wins.
    """
    known = angles.isfinite()
    cosines = ((_angle_of(vectors) - angles.nan_to_num()) * (2 * math.pi / periods)).cos()
    losses = (2 - 2 * cosines + 1e-3).sqrt() + F.softplus(1 - vectors.norm(dim=-1) * cosines)
    return (losses * known).sum() / known.sum().clamp(min=1)


class AngleOffsets(nn.Module):
    """Reads angles from vectors, and adds each class's mean offset on the training set.

    An unsupervised vector rotates with its patch, but at an arbitrary offset. The mean is
    circular, and runs over about the last ``memory`` training patches, as a batch norm's does.
    """

    sums: Tensor
    offsets: Tensor

    def __init__(self, num_classes: int, memory: int = 2000) -> None:
        super().__init__()
        self.memory = memory
        self.register_buffer("sums", torch.zeros(num_classes, 2))
        self.register_buffer("offsets", torch.zeros(num_classes))

    @torch.no_grad()
    def update(self, vectors: Tensor, labels: Tensor, angles: Tensor, periods: Tensor) -> None:
        repeats = 2 * math.pi / periods[0]  # a data set has one period
        phase = (angles - _angle_of(vectors)) * repeats
        points = torch.stack([phase.cos(), phase.sin()], dim=1).nan_to_num().to(self.sums.dtype)
        self.sums.mul_(math.exp(-len(labels) / self.memory)).index_add_(0, labels, points)
        self.offsets.copy_(_angle_of(self.sums) / repeats)

    def forward(self, vectors: Tensor, labels: Tensor) -> Tensor:
        return (_angle_of(vectors) + self.offsets[labels]) % (2 * math.pi)
