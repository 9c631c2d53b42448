"""Losses of the oriented heads."""

from typing import Any

from mmdet.models.losses import weight_reduce_loss
from mmengine.registry import MODELS
from torch import Tensor, nn


@MODELS.register_module()
class EuclideanLoss(nn.Module):
    """The smoothed length of each (..., 2) error. Unlike an L1 loss, no rotation changes it."""

    def __init__(self, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.loss_weight = loss_weight

    def forward(self, pred: Tensor, target: Tensor, weight: Tensor, avg_factor: float) -> Tensor:
        lengths = ((pred - target).square().sum(dim=-1, keepdim=True) + 1e-3).sqrt()
        return self.loss_weight * weight_reduce_loss(lengths, weight, avg_factor=avg_factor)


def build_logit_loss(cfg: Any) -> nn.Module:
    """A loss for scores, which the heads put out as one logit for each class."""
    loss = MODELS.build(cfg)
    if not getattr(loss, "use_sigmoid", False) or getattr(loss, "activated", False):
        raise ValueError(f"this head needs a loss on logits with use_sigmoid=True, unlike {cfg}")
    return loss
