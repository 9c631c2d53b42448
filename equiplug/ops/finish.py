"""The last step of a fused layer: from the coefficients at one site to that site's output."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from torch import Tensor

from .autograd import Gradients, Op
from .constants import table_dtype
from .layout import laid_out_like, same_sites
from .library import kernels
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


class VectorStep(Finish, Op):
    """A finish that puts out vectors, and can also run on its own."""

    #: How many values the backward pass keeps of each site: ``kState`` in the step's header.
    state_size = 2

    def forward(self, inputs: Sequence, training: bool) -> tuple[Tensor, Sequence]:
        (x,) = inputs
        out = same_sites(x, 2)
        state = same_sites(out, self.state_size, table_dtype(x.dtype)) if training else None
        kernels().finish(x, *self.arguments(x), out, state)
        return out, (out, state)

    def backward(self, grad: Tensor, saved: Sequence, needed: Sequence[bool]) -> Gradients:
        _, out, state = saved
        grad, grad_x = laid_out_like(grad, out), same_sites(out, self.coefficients)
        kernels().finish_backward(grad, out, state, *self.arguments(out), grad_x)
        return [grad_x]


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
