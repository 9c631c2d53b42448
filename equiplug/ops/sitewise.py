"""Runs a pair of kernels whose backward pass needs only the inputs."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor
from torch.autograd import Function

from .layout import laid_out_like, same_sites
from .library import has_kernels, kernels, needs_gradient


class Sitewise(NamedTuple):
    """``name(*inputs, *settings, out)`` and ``name_backward(grad, *inputs, *settings, *grads)``.

    Inputs are (N, C, G, H, W), and of one dtype. The definition takes inputs and settings.
    """

    name: str
    definition: Callable[..., Tensor]
    components: int

    def __call__(
        self, inputs: Sequence[Tensor], *settings: Any, size: Sequence[int] | None = None
    ) -> Tensor:
        """The output has the height and width of the inputs, or else this ``size``."""
        if not has_kernels(inputs[0]):
            return self.definition(*inputs, *settings)
        if needs_gradient(*inputs):
            return _Sitewise.apply(self, settings, size, *inputs)
        return self.forward(inputs, settings, size)

    def forward(
        self, inputs: Sequence[Tensor], settings: tuple, size: Sequence[int] | None
    ) -> Tensor:
        x, *others = inputs
        out = same_sites(x, self.components, size=size)
        getattr(kernels(), self.name)(x, *(laid_out_like(t, x) for t in others), *settings, out)
        return out


class _Sitewise(Function):
    @staticmethod
    def forward(ctx: Any, op: Sitewise, settings: tuple, size: Any, *inputs: Tensor) -> Tensor:
        ctx.op, ctx.settings = op, settings
        ctx.save_for_backward(*inputs)
        return op.forward(inputs, settings, size)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs = ctx.saved_tensors
        if torch.is_grad_enabled():  # a second derivative is to follow
            # Through a view, one input does not count as a function of another.
            inputs = [x.view_as(x).requires_grad_() for x in inputs]
            out = ctx.op.definition(*inputs, *ctx.settings)
            return None, None, None, *torch.autograd.grad(out, inputs, grad, create_graph=True)
        grads = [same_sites(inputs[0], x.shape[2]) for x in inputs]
        operands = (laid_out_like(t, inputs[0]) for t in (grad, *inputs))
        getattr(kernels(), f"{ctx.op.name}_backward")(*operands, *ctx.settings, *grads)
        return None, None, None, *grads
