"""The steerable Clifford convolution."""

import math

import torch
from torch import Tensor, nn

from ..ops.checks import check_covers, check_int, check_tensor, match_weight
from ..ops.constants import constant
from ..ops.orientation import check_bins
from ..ops.steerable_conv import steerable_conv
from .grid import centre_on_grid
from .harmonics import SteerableBasis

MAX_KERNEL_SIZE = 31


class SteerableCliffordConv2d(nn.Module):
    """Matches each filter at ``bins`` angles, and puts out the best match as a vector.

    (N, C, 2, H, W) to (N, C', 2, H', W'). A quarter turn of the input turns the output's grid
    and vectors, at any image size. Other turns hold as well as the pixels allow.

    After Georgiou, "Clifford convolution inspired orientation equivariant CNNs", but with
    filters of rings and harmonics, whose response at any angle needs no turned copy. The
    weight is (C', C, terms, 2) and does not depend on ``bins`` or ``refine``.

    Args:
        bins: How many angles to probe; a multiple of 4.
        stride: The step between windows, which stay centred on the image.
        in_frequency: 1 for vectors, or 0 for (N, C, H, W) scalars such as an image.
        refine: How to find the angle between probes: ``"parabola"`` through the winner's
            neighbours, which never jumps, or ``"clifford"``, the chapter's atan2(conv2, conv0).
    """

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        padding: int = 0,
        bins: int = 16,
        stride: int = 1,
        in_frequency: int = 1,
        refine: str = "parabola",
    ) -> None:
        super().__init__()
        check_int(in_channels, "in_channels")
        check_int(out_channels, "out_channels")
        check_int(kernel_size, "kernel_size")
        check_int(padding, "padding", minimum=0)
        check_int(stride, "stride")
        check_bins(bins)
        if kernel_size > MAX_KERNEL_SIZE:
            raise ValueError(f"kernel_size must be at most {MAX_KERNEL_SIZE}, not {kernel_size}")
        if in_frequency not in (0, 1):
            raise ValueError(
                f"in_frequency must be 0 (scalars) or 1 (vectors), not {in_frequency!r}"
            )
        if refine not in ("parabola", "clifford"):
            raise ValueError(f"refine must be 'parabola' or 'clifford', not {refine!r}")
        if in_frequency == 0 and refine == "clifford":
            raise ValueError("refine='clifford' needs vectors: scalars have no conv2")
        if in_frequency == 0 and kernel_size == 1:
            raise ValueError("kernel_size must be at least 2 for scalars: one has no direction")
        self.in_channels, self.out_channels = in_channels, out_channels
        self.kernel_size, self.padding, self.stride = kernel_size, padding, stride
        self.bins, self.in_frequency, self.refine = bins, in_frequency, refine
        self.basis = SteerableBasis(kernel_size, in_frequency, with_conv2=refine == "clifford")
        self.weight = nn.Parameter(torch.empty(out_channels, in_channels, len(self.basis.terms), 2))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Keeps the vectors about as long as the input's."""
        nn.init.normal_(self.weight, std=1 / math.sqrt(self.weight[0].numel()))

    def forward(self, x: Tensor) -> Tensor:
        components = (2,) if self.in_frequency else ()
        check_tensor(x, "x", "N", self.in_channels, *components, "H", "W")
        check_covers(x, [self.kernel_size] * 2, [self.padding] * 2)
        x = match_weight(x if components else x.unsqueeze(2), self.weight)
        x, padding = centre_on_grid(x, self.kernel_size, self.stride, self.padding)
        return steerable_conv(
            x,
            constant(SteerableBasis.analysis, self.basis, like=x),
            self.basis.matrices(self.weight.to(x.dtype)),
            constant(SteerableBasis.probes, self.basis, self.bins, like=x),
            self.stride,
            padding,
        )

    def extra_repr(self) -> str:
        return (
            f"{self.in_channels}, {self.out_channels}, kernel_size={self.kernel_size}, "
            f"padding={self.padding}, bins={self.bins}, stride={self.stride}, "
            f"in_frequency={self.in_frequency}, refine={self.refine!r}"
        )
