"""Which object each point of the first stage, and each proposal of the second, should predict."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import torch
from mmdet.models.task_modules import AssignResult
from mmengine.registry import TASK_UTILS
from torch import Tensor

from ...structures.iou import best_matches
from ..rotated_boxes import to_box_frame, to_numpy


class PointGrid(NamedTuple):
    """A level's points. They are centred on the image, so a rotation by 90° maps them to points."""

    shape: tuple[int, int]
    stride: int
    image_shape: tuple[int, int]

    def points(self, cells: Tensor) -> Tensor:
        """(x, y) in the image for each index into the flattened map."""
        (rows, columns), (height, width) = self.shape, self.image_shape
        x = width / 2 + self.stride * (cells % columns - (columns - 1) / 2)
        y = height / 2 + self.stride * (cells // columns - (rows - 1) / 2)
        return torch.stack([x, y], dim=-1)


@TASK_UTILS.register_module()
@dataclass
class GaussianPointAssigner:
    """Draws a Gaussian heat map for each box, and gives each point to the box that is hottest.

    Args:
        radius: How many points a box reaches each way from its centre.
        sigma: The Gaussian's width as a share of the box's sides. It is at least half a stride.
    """

    radius: int = 3
    sigma: float = 1 / 6

    def assign_points(self, grid: PointGrid, boxes: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The positive cells, the index of each one's box, and its heat: 1 at a box's best cell."""
        origin = grid.points(boxes.new_zeros((), dtype=torch.long))
        limit = boxes.new_tensor(grid.shape[::-1]) - 1
        nearest = ((boxes[:, :2] - origin) / grid.stride).round()
        side = torch.arange(-self.radius, self.radius + 1, device=boxes.device)
        steps = nearest.clamp(min=0).minimum(limit)[:, None] + torch.cartesian_prod(side, side)
        inside = ((steps >= 0) & (steps <= limit)).all(dim=2)
        offsets = origin + grid.stride * steps - boxes[:, None, :2]
        spread = (self.sigma * boxes[:, None, 2:4]).clamp(min=grid.stride / 2)
        energy = (to_box_frame(offsets, boxes[:, 4:]) / spread).square().sum(dim=2) / 2
        energy = energy.masked_fill(~inside, torch.inf)
        heat = (energy.amin(dim=1, keepdim=True) - energy).exp()

        gt_inds, places = torch.nonzero(heat > 0.05, as_tuple=True)
        x, y = steps[gt_inds, places].long().unbind(dim=1)
        cells, heat = y * grid.shape[1] + x, heat[gt_inds, places]
        heat_map = heat.new_zeros(grid.shape).flatten().scatter_reduce(0, cells, heat, "amax")
        hottest = heat == heat_map[cells]
        return cells[hottest], gt_inds[hottest], heat[hottest]


@TASK_UTILS.register_module()
@dataclass
class RotatedIoUAssigner:
    """Gives each proposal to the box that it overlaps most, in time linear in the touching pairs.

    A proposal is background under ``neg_iou_thr``, which defaults to ``pos_iou_thr``. It is left
    out if its IoU lies between the two, or if its box is an ignored one.
    """

    pos_iou_thr: float
    neg_iou_thr: float | None = None

    def assign(self, proposals: Any, gt: Any, ignored: Any) -> AssignResult:
        priors, objects = proposals.priors, torch.cat([gt.bboxes, ignored.bboxes])
        found = best_matches(to_numpy(priors), to_numpy(objects))
        match, iou = (torch.as_tensor(values, device=priors.device) for values in found)
        neg_iou_thr = self.pos_iou_thr if self.neg_iou_thr is None else self.neg_iou_thr
        positive = (iou >= self.pos_iou_thr) & (match >= 0) & (match < len(gt))
        gt_inds = torch.where(positive, match + 1, torch.where(iou < neg_iou_thr, 0, -1))
        labels = torch.full_like(match, -1).masked_scatter(positive, gt.labels[match[positive]])
        return AssignResult(len(gt), gt_inds, iou, labels)
