"""Losses of the oriented heads."""

from abc import abstractmethod

import torch
import torch.nn.functional as F
from mmdet.models.losses import weight_reduce_loss
from mmengine.registry import MODELS
from torch import Tensor, nn


class _Loss(nn.Module):
    """Gives the terms of a loss the calling convention of MMDetection's."""

    def __init__(self, loss_weight: float = 1.0) -> None:
        super().__init__()
        self.loss_weight = loss_weight

    @abstractmethod
    def terms(self, pred: Tensor, target: Tensor) -> Tensor: ...

    def forward(
        self,
        pred: Tensor,
        target: Tensor,
        weight: Tensor | None = None,
        avg_factor: float | None = None,
        reduction_override: str | None = None,
    ) -> Tensor:
        terms, reduction = self.terms(pred, target), reduction_override or "mean"
        return self.loss_weight * weight_reduce_loss(terms, weight, reduction, avg_factor)


@MODELS.register_module()
class EuclideanLoss(_Loss):
    """The smoothed length of each (..., 2) error. Unlike an L1 loss, no rotation changes it."""

    def terms(self, pred: Tensor, target: Tensor) -> Tensor:
        return ((pred - target).square().sum(dim=-1, keepdim=True) + 1e-3).sqrt()


@MODELS.register_module()
class DenseQualityFocalLoss(_Loss):
    """MMDetection's ``QualityFocalLoss`` on soft targets, without its waits for the device."""

    use_sigmoid = True

    def terms(self, pred: Tensor, target: Tensor) -> Tensor:
        entropy = F.binary_cross_entropy_with_logits(pred, target, reduction="none")
        return entropy * (target - torch.sigmoid(pred)).square()


def build_logit_loss(cfg: dict) -> nn.Module:
    """A loss for scores, which the heads put out as one logit for each class."""
    loss = MODELS.build(cfg)
    if not getattr(loss, "use_sigmoid", False) or getattr(loss, "activated", False):
        raise ValueError(f"this head needs a loss on logits with use_sigmoid=True, unlike {cfg}")
    return loss


def weighted_sum(loss: nn.Module, pred: Tensor, target: Tensor, weight: Tensor) -> Tensor:
    """Sums a loss over (..., k) rows, with a weight for each row.

    The loss does not get the weights, because stock ones wait for the device to look at them.
    """
    terms = loss(pred.flatten(0, -2), target.flatten(0, -2), reduction_override="none")
    return (terms.view(weight.numel(), -1) * weight.reshape(-1, 1)).sum()
