"""Scales each channel of an (N, C, 2, H, W) field to a given RMS length, with its gradient."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from .autograd import Gradients, Op
from .layout import channels_last
from .library import has_kernels, kernels
from .vectors import squared_lengths


def rescale(x: Tensor, weight: Tensor, variance: Tensor, eps: float) -> Tensor:
    return x * (weight * (variance + eps).rsqrt()).to(x.dtype).view(-1, 1, 1, 1)


def _variance(x: Tensor) -> Tensor:
    return squared_lengths(x).mean(dim=(0, 2, 3, 4))


@dataclass
class _VectorNorm(Op):
    variance: Tensor
    eps: float

    def reference(self, x: Tensor, weight: Tensor) -> Tensor:
        return rescale(x, weight, _variance(x), self.eps)

    def forward(self, inputs: Sequence, training: bool) -> tuple[Tensor, Sequence]:
        return kernels().vector_norm(*inputs, self.variance, self.eps), ()

    def backward(self, grad: Tensor, saved: Sequence, needed: Sequence[bool]) -> Gradients:
        return kernels().vector_norm_backward(channels_last(grad), *saved, self.variance, self.eps)


def vector_norm(x: Tensor, weight: Tensor, eps: float) -> tuple[Tensor, Tensor]:
    """Returns the scaled field, and each channel's mean square length as a constant."""
    if not has_kernels(x):
        variance = _variance(x)
        return rescale(x, weight, variance, eps), variance.detach()
    x = channels_last(x)
    values = x.detach()
    variance = kernels().mean_dots(values, values)
    return _VectorNorm(variance, eps)(x, weight.to(variance.dtype)), variance
