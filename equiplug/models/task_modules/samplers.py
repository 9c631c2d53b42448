"""Which proposals the second stage trains on."""

from dataclasses import dataclass

import torch
from mmengine.registry import TASK_UTILS
from torch import Tensor

from ..instances import GroundTruth
from ..rotated_boxes import take_rows
from .assigners import Assignment


@TASK_UTILS.register_module()
@dataclass
class HardNegativeSampler:
    """Takes ``num`` proposals: random positives, and then the negatives that the RPN ranks highest.

    Positives exceed ``pos_fraction`` only if there are too few negatives.
    """

    num: int
    pos_fraction: float

    def sample_batch(
        self, priors: Tensor, assigned: Assignment, truth: GroundTruth
    ) -> tuple[Tensor, Tensor]:
        """The (N, num, 5) boxes and their ``gt_inds``."""
        gt_inds, count = assigned.gt_inds, priors.shape[1]
        draws = torch.rand_like(assigned.max_overlaps) * (gt_inds > 0)
        quota = draws.topk(min(round(self.num * self.pos_fraction), count)).indices
        # In falling order come the quota, the negatives, the other positives and all the rest.
        rank = torch.linspace(2, 1, count, dtype=draws.dtype, device=draws.device)
        priority = torch.where(gt_inds == 0, rank, draws.scatter(1, quota, 3) * (gt_inds > 0))
        rows = priority.topk(min(self.num, count)).indices
        return take_rows(priors, rows), gt_inds.gather(1, rows)
