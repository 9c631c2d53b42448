"""Analysis and synthesis, which are the input and output transforms as ops of their own.

Analysis maps windows to features by a basis (see :mod:`.fused.stencil`). Synthesis is the adjoint,
so each is the other's backward pass.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch.nn.functional as F
from torch import Tensor

from .autograd import Gradients, Op
from .checks import check_covers, check_device, check_int, check_tensor
from .fused.stencil import MAX_SIZE, MAX_VALUES, Stencil, stencil_of
from .layout import empty, split_axis, with_layout_of
from .library import kernels


def analyse_reference(x: Tensor, basis: Tensor, stride: int = 1) -> Tensor:
    features = F.conv2d(x.flatten(0, 1), basis.to(x.dtype), stride=stride)
    return split_axis(features, 0, *x.shape[:2])


def synthesise_reference(features: Tensor, basis: Tensor, stride: int = 1) -> Tensor:
    x = F.conv_transpose2d(features.flatten(0, 1), basis.to(features.dtype), stride=stride)
    return split_axis(x, 0, *features.shape[:2])


@dataclass
class _Transform(Op):
    """Analyses an image of this ``size``, or with ``adjoint`` synthesises one."""

    stencil: Stencil
    stride: int
    size: Sequence[int]
    adjoint: bool
    is_linear = True

    def reference(self, x: Tensor) -> Tensor:
        function = synthesise_reference if self.adjoint else analyse_reference
        return function(x, self.stencil.basis, self.stride)

    def forward(self, inputs: Sequence, training: bool) -> tuple[Tensor, Sequence]:
        return (self._synthesise if self.adjoint else self._analyse)(*inputs), ()

    def backward(self, grad: Tensor, saved: Sequence, needed: Sequence[bool]) -> Gradients:
        return [(self._analyse if self.adjoint else self._synthesise)(grad)]

    def _analyse(self, x: Tensor) -> Tensor:
        (count, _, window, _), tables = self.stencil.basis.shape, self.stencil.tables
        sides = [(side - window) // self.stride + 1 for side in self.size]
        features = empty(x, (*x.shape[:2], count, *sides))
        kernels().analyse(with_layout_of(x, features), tables, window, self.stride, features)
        return features

    def _synthesise(self, features: Tensor) -> Tensor:
        (_, components, window, _), tables = self.stencil.basis.shape, self.stencil.tables
        x = empty(features, (*features.shape[:2], components, *self.size)).zero_()
        kernels().synthesise(with_layout_of(features, x), tables, window, self.stride, x)
        return x


def _checked(basis: Tensor | Stencil, stride: int, x: Tensor, name: str, axis: int) -> Stencil:
    """Checks the arguments. The third axis of ``x`` must be as long as the basis's ``axis``."""
    table = basis.basis if isinstance(basis, Stencil) else basis
    check_tensor(table, "basis", "F", "G", "k", "k")
    check_tensor(table, "basis", "F", "G", table.shape[2], table.shape[2])
    check_int(stride, "stride")
    if table.requires_grad:
        raise ValueError("basis must be a constant: it gets no gradient")
    if not table.numel() or max(table.shape[:2]) > MAX_VALUES or table.shape[2] > MAX_SIZE:
        raise ValueError(
            f"basis must have F and G from 1 to {MAX_VALUES} and k from 1 to {MAX_SIZE}, "
            f"not {tuple(table.shape)}"
        )
    check_tensor(x, name, "N", "C", table.shape[axis], "H", "W")
    check_device(table, "basis", x, name)
    return basis if isinstance(basis, Stencil) else stencil_of(basis, x)


def analyse(x: Tensor, basis: Tensor | Stencil, stride: int = 1) -> Tensor:
    """Maps (N, C, G, H, W) to (N, C, F, H', W'), the features of each unpadded window."""
    stencil = _checked(basis, stride, x, "x", axis=1)
    check_covers(x, stencil.basis.shape[2:])
    return _Transform(stencil, stride, x.shape[3:], adjoint=False)(x)


def synthesise(features: Tensor, basis: Tensor | Stencil, stride: int = 1) -> Tensor:
    """Maps (N, C, F, H', W') to (N, C, G, H, W), by summing the basis weighted by the features."""
    stencil = _checked(basis, stride, features, "features", axis=0)
    size = [(side - 1) * stride + stencil.basis.shape[2] for side in features.shape[3:]]
    return _Transform(stencil, stride, size, adjoint=True)(features)
