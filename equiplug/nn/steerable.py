"""The steerable Clifford convolution."""

import math

import torch
from torch import Tensor, nn

from ..ops.constants import constant
from ..ops.orientation import OrientationPooling, check_refine
from ..ops.polar import check_bins
from .bases.harmonics import SteerableBasis
from .rotation_conv import RotationConv
from .rotation_parts import Grid, Parts


def _build_parts(like: Tensor, basis: SteerableBasis, grid: Grid, bins: int) -> Parts:
    windows = grid.windows(SteerableBasis.stages, basis, like)
    return Parts(
        windows, OrientationPooling(constant(SteerableBasis.probes, basis, bins, like=like))
    )


class SteerableCliffordConv2d(RotationConv):
    """Matches each filter at ``bins`` angles, and returns the best match as a vector.

    Maps (N, C, 2, H, W) to (N, C', 2, H', W'). Rotating the input by 90° rotates the output's grid
    and vectors, at any image size. Other angles hold as well as the pixels allow.

    It follows Georgiou, "Clifford convolution inspired orientation equivariant CNNs", but with
    filters of rings and harmonics, whose response at any angle needs no rotated copy. The
    weight is (C', C, terms, 2) and does not depend on ``bins`` or ``refine``.

    Args:
        bins: The number of angles to probe, a multiple of 4.
        stride: The step between windows, which stay centred on the image.
        in_frequency: 1 for vectors, or 0 for (N, C, H, W) scalars such as an image.
        refine: How to find the angle between probes: ``"parabola"`` through the winner's
            neighbours, which never jumps, or ``"clifford"``, Georgiou's atan2(conv2, conv0).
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
        super().__init__(in_channels, out_channels, kernel_size, padding, stride)
        check_bins(bins)
        if in_frequency not in (0, 1):
            raise ValueError(
                f"in_frequency must be 0 (scalars) or 1 (vectors), not {in_frequency!r}"
            )
        check_refine(refine)
        if in_frequency == 0 and refine == "clifford":
            raise ValueError("refine='clifford' needs vectors: scalars have no conv2")
        if in_frequency == 0 and kernel_size == 1:
            raise ValueError("kernel_size must be at least 2 for scalars: one has no direction")
        self.bins, self.in_frequency, self.refine = bins, in_frequency, refine
        self.basis = SteerableBasis(kernel_size, in_frequency, with_conv2=refine == "clifford")
        self.weight = nn.Parameter(torch.empty(out_channels, in_channels, len(self.basis.terms), 2))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Keeps the vectors about as long as the input's."""
        nn.init.normal_(self.weight, std=1 / math.sqrt(self.weight[0].numel()))

    def forward(self, x: Tensor) -> Tensor:
        x = self.checked(x, 2) if self.in_frequency else self.checked(x)
        return self.convolve(x, _build_parts, self.bins)

    def extra_repr(self) -> str:
        return (
            f"{super().extra_repr()}, bins={self.bins}, in_frequency={self.in_frequency}, "
            f"refine={self.refine!r}"
        )
