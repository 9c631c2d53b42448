"""The last step of a fused layer: from the coefficients at one site to that site's output."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

from torch import Tensor
from torch.autograd.function import Function, once_differentiable

from .constants import table_dtype
from .layout import laid_out_like, same_sites
from .library import has_kernels, needs_gradient
from .stencil import Stencil
from .transform import analyse_definition


class Finish(ABC):
    """Maps (N, C, coefficients, H, W) to (N, C, components, H, W)."""

    #: How many values the backward pass keeps of each site. With none it needs no output either.
    state_size = 0

    @property
    @abstractmethod
    def coefficients(self) -> int: ...

    @property
    def components(self) -> int:
        return 2

    @abstractmethod
    def definition(self, x: Tensor) -> Tensor: ...

    @abstractmethod
    def forward(self, x: Tensor, out: Tensor, state: Tensor | None) -> None:
        """Fills ``out``, and ``state`` if there is one."""

    @abstractmethod
    def backward(self, grad: Tensor, saved: list[Tensor], grad_x: Tensor) -> None:
        """Fills ``grad_x``. ``saved`` is the output and the state, if it keeps any."""

    def new_state(self, out: Tensor, training: bool) -> Tensor | None:
        if not training or not self.state_size:
            return None
        return same_sites(out, self.state_size, table_dtype(out.dtype))

    def __call__(self, x: Tensor) -> Tensor:
        """This step on its own."""
        if not has_kernels(x):
            return self.definition(x)
        return _Finish.apply(x, self, needs_gradient(x))


class _Finish(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, step: Finish, training: bool) -> Tensor:
        out = same_sites(x, step.components)
        state = step.new_state(out, training)
        step.forward(x, out, state)
        ctx.step = step
        ctx.save_for_backward(*(() if state is None else (out, state)))
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        saved = list(ctx.saved_tensors)
        like = saved[0] if saved else grad
        grad_x = same_sites(like, ctx.step.coefficients)
        ctx.step.backward(laid_out_like(grad, like), saved, grad_x)
        return grad_x, None, None


@dataclass(frozen=True)
class LinearFinish(Finish):
    """Maps each site's coefficients by a 1x1 stencil."""

    stencil: Stencil

    @property
    def coefficients(self) -> int:
        return self.stencil.basis.shape[1]

    @property
    def components(self) -> int:
        return len(self.stencil.basis)

    def definition(self, x: Tensor) -> Tensor:
        return analyse_definition(x, self.stencil.basis)

    def forward(self, x: Tensor, out: Tensor, state: Tensor | None) -> None:
        self.stencil.analyse(x, 1, out)

    def backward(self, grad: Tensor, saved: list[Tensor], grad_x: Tensor) -> None:
        self.stencil.transposed().analyse(grad, 1, grad_x)
