"""The points of a pyramid level, and which object each should answer for."""

from typing import NamedTuple

import torch
from torch import Tensor

from ..oriented import to_frame

#: An object reaches this many points each way from its centre.
_REACH = 3
#: Its heat is a Gaussian of this share of its sides, and of at least half a stride.
_SPREAD = 1 / 6


class Grid(NamedTuple):
    """Points ``stride`` apart and centred on the image, so that a turn maps them to points."""

    shape: tuple[int, int]
    stride: int
    image_shape: tuple[int, int]

    def origin(self, like: Tensor) -> Tensor:
        sides = zip(self.image_shape[::-1], self.shape[::-1], strict=True)
        return like.new_tensor([(side - self.stride * (count - 1)) / 2 for side, count in sides])

    def points(self, cells: Tensor, like: Tensor) -> Tensor:
        """(x, y) in the image for each index into the flattened map."""
        steps = torch.stack([cells % self.shape[1], cells // self.shape[1]], dim=-1)
        return self.origin(like) + self.stride * steps

    def claims(self, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Cells, the box that each is hottest for, and that heat: 1 at the box's best cell."""
        limit = boxes.new_tensor(self.shape[::-1]) - 1
        nearest = ((boxes[:, :2] - self.origin(boxes)) / self.stride).round()
        side = torch.arange(-_REACH, _REACH + 1, device=boxes.device)
        steps = nearest.clamp(min=0).minimum(limit)[:, None] + torch.cartesian_prod(side, side)
        inside = ((steps >= 0) & (steps <= limit)).all(dim=2)
        offsets = self.origin(boxes) + self.stride * steps - boxes[:, None, :2]
        spread = (_SPREAD * boxes[:, None, 2:4]).clamp(min=self.stride / 2)
        energy = (to_frame(offsets, boxes[:, 4:]) / spread).square().sum(dim=2) / 2
        energy = energy.masked_fill(~inside, torch.inf)
        heat = (energy.amin(dim=1, keepdim=True) - energy).exp()

        owners, places = torch.nonzero(heat > 0.05, as_tuple=True)
        x, y = steps[owners, places].long().unbind(dim=1)
        cells, heat = y * self.shape[1] + x, heat[owners, places]
        hottest = heat.new_zeros(self.shape[0] * self.shape[1]).scatter_reduce(
            0, cells, heat, "amax"
        )
        won = heat == hottest[cells]
        return cells[won], owners[won], heat[won]
