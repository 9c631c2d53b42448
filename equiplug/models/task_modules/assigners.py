"""Which object each point of the first stage, and each proposal of the second, should predict."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from mmengine.registry import TASK_UTILS
from torch import Tensor

from ...ops.constants import constant
from ...ops.rotated_iou import box_iou_rotated
from ..instances import PADDING, GroundTruth
from ..point_pyramid import PointPyramid
from ..rotated_boxes import to_box_frame


class PointAssignment(NamedTuple):
    """The k points around each of an image's m boxes."""

    #: (N, m, k)
    cells: Tensor
    #: (N, m, k): 1 at a box's best point, and 0 where a point is not that box's.
    heat: Tensor
    #: (N, m, k, 2)
    points: Tensor
    #: (N, m, 1, 1)
    strides: Tensor


def _square(radius: int) -> Tensor:
    side = torch.arange(-radius, radius + 1, dtype=torch.float64)
    return torch.cartesian_prod(side, side)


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

    def assign_points(
        self, pyramid: PointPyramid, truth: GroundTruth, cell_count: int
    ) -> PointAssignment:
        centres, sides, angles = truth.boxes[:, :, None].split([2, 2, 1], dim=3)
        grid = pyramid.grids_for(sides.clamp(min=1))
        nearest = grid.places(centres).round().clamp(min=0).minimum(grid.size - 1)
        places = nearest + constant(_square, self.radius, like=centres)
        (cells, inside), points = grid.cells(places), grid.points(places)
        spread = (self.sigma * sides).maximum(grid.stride / 2)
        energy = (to_box_frame(points - centres, angles[..., 0]) / spread).square().sum(dim=3) / 2
        energy = torch.where(inside, energy, torch.inf)
        heat = (energy.amin(dim=2, keepdim=True) - energy).exp()
        heat = heat * ((heat > 0.05) & (truth.labels != PADDING)[..., None])

        index, blank = cells.flatten(1), heat.new_zeros(len(heat), cell_count)
        hottest = blank.scatter_reduce_(1, index, heat.flatten(1), "amax").gather(1, index)
        return PointAssignment(cells, heat * (heat == hottest.view_as(heat)), points, grid.stride)


class Assignment(NamedTuple):
    """For each of an image's n proposals, as in MMDetection's ``AssignResult``."""

    #: (N, n): one more than its object's index, 0 for background, or -1 if it is left out.
    gt_inds: Tensor
    #: (N, n)
    max_overlaps: Tensor


@TASK_UTILS.register_module()
@dataclass
class RotatedIoUAssigner:
    """Gives each proposal to the box that it overlaps most.

    A proposal is background under ``neg_iou_thr``, which defaults to ``pos_iou_thr``. It is left
    out if its IoU lies between the two, or if its box is an ignored one.
    """

    pos_iou_thr: float
    neg_iou_thr: float | None = None

    def assign_batch(self, priors: Tensor, is_real: Tensor, truth: GroundTruth) -> Assignment:
        """Takes (N, n, 5) proposals, and which of them are not padding."""
        iou, match = box_iou_rotated(priors, truth.boxes).max(dim=2)
        neg_iou_thr = self.pos_iou_thr if self.neg_iou_thr is None else self.neg_iou_thr
        positive = (iou >= self.pos_iou_thr) & (iou > 0) & (truth.labels.gather(1, match) >= 0)
        gt_inds = torch.where(positive, match + 1, (iou < neg_iou_thr).long() - 1)
        return Assignment(gt_inds.masked_fill(~is_real, -1), iou)
