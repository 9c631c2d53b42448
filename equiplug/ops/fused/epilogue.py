"""The last step of a fused layer, which maps the coefficients at each site to its output."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import torch
from torch import Tensor

from ..autograd import Gradients, Op
from ..constants import table_dtype
from ..layout import empty_sites_like, with_layout_of
from ..library import kernels
from ..transform import analyse_reference
from .stencil import Stencil
from .windows import Windows

#: An epilogue's name in csrc/fused/epilogue.h, its tables and its settings.
EpilogueArguments = tuple[str, list[Tensor], Sequence[float]]


class Epilogue(ABC):
    """Maps (N, C, coefficients, H, W) to (N, C, components, H, W)."""

    @property
    @abstractmethod
    def coefficients(self) -> int: ...

    @abstractmethod
    def reference(self, x: Tensor) -> Tensor: ...

    @abstractmethod
    def arguments(self, like: Tensor) -> EpilogueArguments: ...

    def absorbed(self, filters: Tensor) -> tuple[Tensor, "Epilogue | None"]:
        """Moves what is linear into the coefficients' filters, and returns those and the rest."""
        return filters, self


class VectorEpilogue(Epilogue, Op):
    """An epilogue that returns vectors. It can also run as an op of its own."""

    #: The number of values saved at each site for the backward pass, which is ``kState`` in C++.
    state_size = 2

    def forward(self, inputs: Sequence, training: bool) -> tuple[Tensor, Sequence]:
        (x,) = inputs
        out = empty_sites_like(x, 2)
        state = empty_sites_like(out, self.state_size, table_dtype(x.dtype)) if training else None
        kernels().epilogue(x, *self.arguments(x), out, state)
        return out, (out, state)

    def backward(self, grad: Tensor, saved: Sequence, needed: Sequence[bool]) -> Gradients:
        _, out, state = saved
        grad, grad_x = with_layout_of(grad, out), empty_sites_like(out, self.coefficients)
        kernels().epilogue_backward(grad, out, state, *self.arguments(out), grad_x)
        return [grad_x]


class OutputTransform(Epilogue):
    """Maps each site to a window of pixels, by the adjoint of a stencil and then of a spectrum."""

    def __init__(self, stencil: Stencil, spectrum: Stencil | None = None) -> None:
        self.windows = Windows(stencil, stencil.basis.shape[2], 0, spectrum)

    @property
    def coefficients(self) -> int:
        return len(self.windows.stencil.basis)

    def reference(self, x: Tensor) -> Tensor:
        """Like ``coefficients``, this holds only for a 1x1 stencil with no spectrum."""
        return analyse_reference(x, self.windows.stencil.basis.transpose(0, 1))

    def arguments(self, like: Tensor) -> EpilogueArguments:
        return "output_transform", *self.windows.arguments()

    def absorbed(self, filters: Tensor) -> tuple[Tensor, None]:
        return torch.tensordot(self.windows.stencil.basis.flatten(1).T, filters, dims=1), None
