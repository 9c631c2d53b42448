"""A layer as the GPU runs it, in one call to the kernels for each pass.

One kernel expands the weight to the filters of an ordinary convolution, cuDNN convolves, and a
second kernel runs any epilogue. That is the *dense* form. The other forms first transform the input
so that the convolution falls apart into groups, which saves products but adds a pass over memory.
"""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from .autograd import Gradients, Op
from .constants import table_dtype
from .dense_conv import Geometry
from .fused.epilogue import Epilogue
from .fused.stencil import kernel_tables
from .fused.windows import Windows
from .library import kernels

#: Larger tables would take seconds and gigabytes to build.
MAX_TABLE = 1 << 24
POINTWISE = Geometry((1, 1), (0, 0), (1, 1))


class Expansion(NamedTuple):
    """Describes a form of a layer, for any number of channels."""

    #: This (groups, coefficients, height, width, features, taps) table gives each tap's filters.
    table: Tensor
    geometry: Geometry = POINTWISE
    #: Without an input transform, the features are the input's components.
    windows: Windows | None = None
    #: Without an epilogue, the coefficients are the output's components.
    epilogue: Epilogue | None = None
    #: The backward pass uses this table instead, if it is given.
    gradient: Tensor | None = None


class ExpandedConv(Op):
    """Runs an :class:`Expansion` on features like ``like``.

    A call takes the input, a (C', C, taps) weight and a bias, both in at least float32. So does
    ``definition``, which is the layer in plain PyTorch.
    """

    def __init__(
        self, expansion: Expansion, like: Tensor, definition: Callable, by_gemm: bool = False
    ) -> None:
        table, geometry, windows, epilogue, gradient = expansion
        self.definition, self.sizes, self.by_gemm = definition, table.shape[:5], by_gemm
        self.is_pointwise = geometry == POINTWISE and table.shape[2:4] == (1, 1)
        # Contracting the filters' gradient is an analysis, and expanding them is its adjoint.
        bases = (
            [t.flatten(2, 4).flatten(0, 1).permute(2, 1, 0)[..., None]]
            for t in (table if gradient is None else gradient, table)
        )
        filters = kernel_tables(next(bases), next(bases), table_dtype(like.dtype), like.device)
        #: The number of terms in expanding one pair of channels.
        self.terms = filters[-1].numel()
        #: The size of the transformed input, as a multiple of the input's.
        self.growth = 0.0
        if windows is not None:
            count, components = windows.stencil.basis.shape[:2]
            self.growth = count / components / windows.stride**2
        self.arguments = (
            filters,
            [*self.sizes, *(side for pair in geometry for side in pair), int(by_gemm)],
            *(([], []) if windows is None else windows.arguments()),
            *(("", [], []) if epilogue is None else epilogue.arguments(like)),
        )
        self._kernels = kernels().expanded_conv.default, kernels().expanded_conv_backward.default

    def new_kept(self, weight: Tensor, dtype: torch.dtype) -> list[Tensor]:
        """Returns the filters of a zero weight, that weight, and a stamp, for ``forward``."""
        size = math.prod(self.sizes) * weight.shape[0] * weight.shape[1]
        parts = (size, dtype), (weight.numel(), weight.dtype), (1, torch.int64)
        return [weight.new_zeros(length, dtype=kind) for length, kind in parts]

    def reference(self, x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        return self.definition(x, weight, bias)

    def forward(
        self, inputs: Sequence, training: bool, kept: Sequence[Tensor] = ()
    ) -> tuple[Tensor, Sequence]:
        """The device compares the weight with the ``kept`` one, and expands it only if it must."""
        out, filters, state = self._kernels[0](*inputs, kept, training, *self.arguments)
        return out, (filters,) if state is None else (filters, out, state)

    def backward(self, grad: Tensor, saved: Sequence, needed: Sequence[bool]) -> Gradients:
        x, weight, _, *results = saved
        return self._kernels[1](grad, x, weight, results, needed, *self.arguments)
