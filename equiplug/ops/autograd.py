"""Connects the kernels to autograd.

The kernels compute values and first-order gradients in reverse mode. Every other derivative comes
from the reference implementation: :func:`~.library.has_kernels` sends forward mode and
``torch.func`` there, and :class:`Op` does the same for a backward pass that is differentiated.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from .layout import empty_sites_like, with_layout_of
from .library import definitions, has_kernels, kernels, needs_gradient

Gradients = Sequence[Tensor | None]


class Op(ABC):
    """A forward and a backward kernel, with the reference implementation that they match."""

    #: A linear op has one input, which its backward pass does not need and so does not save.
    is_linear = False

    @abstractmethod
    def reference(self, *inputs: Any, **kwargs: Any) -> Tensor:
        """Computes the output in plain PyTorch."""

    @abstractmethod
    def forward(self, inputs: Sequence, training: bool) -> tuple[Tensor, Sequence]:
        """Returns the output, and any tensors besides the inputs that the backward pass needs."""

    @abstractmethod
    def backward(self, grad: Tensor, saved: Sequence, needed: Sequence[bool]) -> Gradients:
        """Returns a gradient for each input. ``saved`` lists the inputs before other tensors."""

    def __call__(self, x: Tensor, *others: Tensor | None) -> Tensor:
        if not has_kernels(x):
            return self.reference(x, *others)
        if needs_gradient(x, *others):
            return self.differentiable(x, *others)
        return self.forward((x, *others), training=False)[0]

    def differentiable(self, *inputs: Tensor | None) -> Tensor:
        """Runs the forward kernel, and records the backward one."""
        return _OpFunction.apply(self, *inputs)


class _OpFunction(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, op: Op, *inputs: Any) -> Tensor:
        out, saved = op.forward(inputs, training=True)
        ctx.op, ctx.shape = op, inputs[0].shape
        ctx.save_for_backward(*(() if op.is_linear else inputs), *saved)
        return out

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        op, saved, needed = ctx.op, ctx.saved_tensors, ctx.needs_input_grad[1:]
        create_graph = torch.is_grad_enabled()
        if not create_graph and has_kernels(grad) and _has_memory(grad):
            return None, *op.backward(grad, saved, needed)
        if op.is_linear:  # Its gradient is the same at any input.
            zeros = torch.zeros(ctx.shape, dtype=grad.dtype, device=grad.device, requires_grad=True)
            saved = [zeros]
        with torch.enable_grad(), definitions(), torch.autocast(grad.device.type, enabled=False):
            # The views keep these gradients partial where one input was computed from another.
            inputs: list = [x if x is None else x.view_as(x) for x in saved[: len(needed)]]
            out = op.reference(*inputs)
        wanted = [x for x, need in zip(inputs, needed, strict=True) if need]
        grads = iter(torch.autograd.grad(out, wanted, grad, create_graph=create_graph))
        return None, *(next(grads) if need else None for need in needed)


def _has_memory(grad: Tensor) -> bool:
    """The batched gradients of ``is_grads_batched=True`` have no memory that a kernel can read."""
    try:
        grad.data_ptr()
    except RuntimeError:
        return False
    return True


@dataclass
class KernelPair(Op):
    """Runs ``name(*inputs, *settings, out)``, whose backward kernel needs only the inputs.

    That kernel is ``name_backward(grad, *inputs, *settings, *grads)``. The inputs are
    (N, C, G, H, W) and of one dtype, and the output has ``components`` in place of G.
    """

    name: str
    #: The reference implementation, which takes the inputs and then the settings.
    function: Callable[..., Tensor]
    components: int
    settings: tuple = ()
    #: The height and width of the output, if they are not those of the inputs.
    size: Sequence[int] | None = None

    def reference(self, *inputs: Tensor) -> Tensor:
        return self.function(*inputs, *self.settings)

    def forward(self, inputs: Sequence, training: bool) -> tuple[Tensor, Sequence]:
        out = empty_sites_like(inputs[0], self.components, size=self.size)
        operands = (with_layout_of(x, inputs[0]) for x in inputs)
        getattr(kernels(), self.name)(*operands, *self.settings, out)
        return out, ()

    def backward(self, grad: Tensor, saved: Sequence, needed: Sequence[bool]) -> Gradients:
        grads = [empty_sites_like(saved[0], x.shape[2]) for x in saved]
        operands = (with_layout_of(x, saved[0]) for x in (grad, *saved))
        getattr(kernels(), f"{self.name}_backward")(*operands, *self.settings, *grads)
        return grads
