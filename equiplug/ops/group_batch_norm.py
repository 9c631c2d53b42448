"""Batch normalisation of (N, C, G, H, W) in training, for few channels on a CPU.

torch's kernels go along a pixel's channels, and take up to four times as long where those do not
fill whole SIMD packs. Here all G x C values of a pixel count as channels, and the sums are joined.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from .autograd import Gradients, Op
from .layout import PIXEL_MAJOR, empty


def _pixels(x: Tensor) -> Tensor:
    """Returns a matrix with a row for each pixel, which is a view if ``x`` is pixel-major."""
    return x.permute(PIXEL_MAJOR).contiguous().flatten(3).flatten(0, 2)


@dataclass
class _GroupBatchNorm(Op):
    mean: Tensor
    inverse_std: Tensor
    eps: float

    def reference(self, x: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
        return torch.nn.functional.batch_norm(x, None, None, weight, bias, True, eps=self.eps)

    def forward(self, inputs: Sequence, training: bool) -> tuple[Tensor, Sequence]:
        x, weight, bias = inputs
        return self._affine(x, weight * self.inverse_std, bias), ()

    def backward(self, grad: Tensor, saved: Sequence, needed: Sequence[bool]) -> Gradients:
        x, weight, _ = saved
        slices, count, rows = x.shape[2], x.numel() // x.shape[1], _pixels(grad)
        statistics = self.mean.repeat(slices), self.inverse_std.repeat(slices)
        _, *sums = torch.ops.aten.native_batch_norm_backward(
            rows, _pixels(x), None, None, None, *statistics, True, self.eps, [False, True, True]
        )
        grad_weight, grad_bias = (each.view(slices, -1).sum(dim=0) for each in sums)
        scale = weight * self.inverse_std
        share = scale / -count
        grad_x = self._affine(x, share * self.inverse_std * grad_weight, share * grad_bias)
        _pixels(grad_x).addcmul_(rows, scale.repeat(slices))
        return grad_x, grad_weight, grad_bias

    def _affine(self, x: Tensor, scale: Tensor, shift: Tensor) -> Tensor:
        """Returns ``(x - mean) * scale + shift``."""
        out, slices = empty(x, x.shape), x.shape[2]
        shift = (shift - self.mean * scale).repeat(slices)
        torch.addcmul(shift, _pixels(x), scale.repeat(slices), out=_pixels(out))
        return out


def group_batch_norm(
    x: Tensor, weight: Tensor, bias: Tensor, eps: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Returns the normalised features, and each channel's mean and variance as constants."""
    x = x.permute(PIXEL_MAJOR).contiguous().permute(0, 4, 3, 1, 2)
    by_slice = torch.batch_norm_update_stats(_pixels(x.detach()), None, None, 0)
    means, variances = (each.view(x.shape[2], -1) for each in by_slice)
    mean = means.mean(dim=0)
    variance = (variances + (means - mean).square()).mean(dim=0)
    return _GroupBatchNorm(mean, (variance + eps).rsqrt(), eps)(x, weight, bias), mean, variance
