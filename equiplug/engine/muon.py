"""An optimiser that trains small networks from scratch in fewer steps than AdamW."""

from typing import Any

import torch
from mmengine.registry import OPTIMIZERS
from torch import Tensor

#: These make five Newton-Schulz steps bring most singular values to between 0.7 and 1.2.
_NEWTON_SCHULZ = 3.4445, -4.775, 2.0315


def orthogonalised(matrix: Tensor) -> Tensor:
    """Returns a matrix with the same singular vectors, and singular values near one."""
    if len(matrix) > matrix.shape[1]:
        return orthogonalised(matrix.T).T
    a, b, c = _NEWTON_SCHULZ
    x = matrix / matrix.norm().clamp(min=1e-12)
    for _ in range(5):
        gram = x @ x.T
        x = a * x + (b * gram + c * gram @ gram) @ x
    return x


@OPTIMIZERS.register_module()
class FilterMuon(torch.optim.AdamW):
    """Jordan et al.'s Muon for the filters of convolutions, and AdamW for everything else.

    It takes AdamW's arguments, and its steps are scaled to be as large as AdamW's.
    ``torch.optim.Muon`` refuses filters, and computes in bfloat16, which many CPUs emulate slowly.
    """

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        with torch.enable_grad():
            loss = closure() if closure else None
        filters = [
            (weight, weight.grad, group)
            for group in self.param_groups
            for weight in group["params"]
            if weight.dim() > 2 and weight.grad is not None
        ]
        for weight, grad, group in filters:
            self._update_filter(weight, grad, group)
            weight.grad = None  # AdamW skips a weight without a gradient.
        super().step()
        for weight, grad, _ in filters:
            weight.grad = grad
        return loss

    def _update_filter(self, weight: Tensor, grad: Tensor, group: dict) -> None:
        state, beta = self.state[weight], group["betas"][0]
        if not state:  # AdamW loads no state without a step.
            state.update(step=torch.zeros(()), exp_avg=torch.zeros_like(weight))
        momentum = state["exp_avg"].lerp_(grad, 1 - beta)
        update = orthogonalised(grad.lerp(momentum, beta).flatten(1))
        weight.mul_(1 - group["lr"] * group["weight_decay"])
        weight.sub_(
            update.reshape(weight.shape), alpha=group["lr"] * 0.2 * max(update.shape) ** 0.5
        )
