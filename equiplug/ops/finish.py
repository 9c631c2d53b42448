"""The last step of a fused layer: from the coefficients at one site to that site's output."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

from torch import Tensor
from torch.autograd.function import Function, once_differentiable

from .constants import table_dtype
from .layout import laid_out_like, same_sites
from .library import has_kernels, kernels, needs_gradient
from .stencil import Stencil
from .transform import analyse_definition
from .windows import Windows

#: A step's name in csrc/finish.h, its tables and its settings.
Arguments = tuple[str, list[Tensor], Sequence[float]]


class Finish(ABC):
    """Maps (N, C, coefficients, H, W) to (N, C, components, H, W)."""

    @property
    @abstractmethod
    def coefficients(self) -> int: ...

    @abstractmethod
    def definition(self, x: Tensor) -> Tensor: ...

    @abstractmethod
    def arguments(self, like: Tensor) -> Arguments: ...


class VectorStep(Finish):
    """A finish that puts out vectors, and can also run on its own."""

    #: How many values the backward pass keeps of each site: ``kState`` in the step's header.
    state_size = 2

    def __call__(self, x: Tensor) -> Tensor:
        if not has_kernels(x):
            return self.definition(x)
        return _Step.apply(x, self, needs_gradient(x))


class _Step(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, step: VectorStep, training: bool) -> Tensor:
        out = same_sites(x, 2)
        state = same_sites(out, step.state_size, table_dtype(x.dtype)) if training else None
        kernels().finish(x, *step.arguments(x), out, state)
        ctx.step = step
        ctx.save_for_backward(out, state)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        out, state = ctx.saved_tensors
        grad_x = same_sites(out, ctx.step.coefficients)
        arguments = ctx.step.arguments(out)
        kernels().finish_backward(laid_out_like(grad, out), out, state, *arguments, grad_x)
        return grad_x, None, None


class Synthesis(Finish):
    """The adjoint of a stencil, and then of a spectrum. Each site becomes a window of pixels."""

    def __init__(self, stencil: Stencil, spectrum: Stencil | None = None) -> None:
        self.windows = Windows(stencil, stencil.basis.shape[2], 0, spectrum)

    @property
    def coefficients(self) -> int:
        return len(self.windows.stencil.basis)

    def definition(self, x: Tensor) -> Tensor:
        """This and ``coefficients`` serve a 1x1 stencil with no spectrum."""
        return analyse_definition(x, self.windows.stencil.basis.transpose(0, 1))

    def arguments(self, like: Tensor) -> Arguments:
        return "synthesis", *self.windows.arguments()
