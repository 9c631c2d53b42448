"""Steerable convolutions whose features have one slice for each orientation."""

import math

import torch
from torch import Tensor, nn

from ..ops.checks import check_int, check_tensor
from ..ops.constants import constant
from ..ops.dense_conv import Convolution, Geometry, dense_conv
from ..ops.finish import Synthesis
from ..ops.layout import as_image
from ..ops.library import has_kernels, simd_lanes
from ..ops.orientation import OrientationPooling, check_refine
from ..ops.polar import MAX_BINS
from ..ops.stencil import stencil
from ..ops.strongest_slice import strongest_slice
from ..ops.windows import Windows
from .grid import centre_on_grid
from .spectra import GroupBasis
from .turning_conv import Grid, Parts, TurningConv

MAX_ORIENTATIONS = 64
#: Orientations times kernel size. Beyond it a group convolution's tables take gigabytes.
MAX_SPAN = 1024
#: The largest table from which a narrow layer expands its filters.
_MAX_TURNED_TAPS = 1 << 22


def _windows(like: Tensor, basis: GroupBasis, grid: Grid) -> Windows:
    spatial = basis.inputs > 1 and basis.size > 1
    spectrum = stencil(GroupBasis.spectrum, basis, like=like) if spatial else None
    return grid.windows(
        GroupBasis.stages if spatial else GroupBasis.analysis, basis, like, spectrum
    )


def _slices(like: Tensor, basis: GroupBasis, grid: Grid) -> Parts:
    finish = Synthesis(stencil(GroupBasis.synthesis, basis, like=like))
    return Parts(_windows(like, basis, grid), finish)


def _vectors(like: Tensor, basis: GroupBasis, grid: Grid, bins: int, conv2: bool) -> Parts:
    finish = OrientationPooling(constant(GroupBasis.probes, basis, bins, conv2, like=like))
    return Parts(_windows(like, basis, grid), finish)


class _SpectralConv(TurningConv):
    """Mixes channels frequency by frequency, with a (C', features, C) weight."""

    def __init__(
        self, in_channels: int, out_channels: int, basis: GroupBasis, padding: int, stride: int
    ) -> None:
        super().__init__(in_channels, out_channels, basis.size, padding, stride)
        check_int(basis.orientations, "orientations", minimum=2)
        if basis.orientations > MAX_ORIENTATIONS:
            raise ValueError(
                f"orientations must be at most {MAX_ORIENTATIONS}, not {basis.orientations}"
            )
        if basis.inputs * basis.size > MAX_SPAN:
            raise ValueError(f"orientations times kernel_size must be at most {MAX_SPAN}")
        self.basis, self.orientations = basis, basis.orientations
        self.weight = nn.Parameter(torch.empty(out_channels, basis.features, in_channels))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Keeps the variance of the input."""
        products = sum(band.features * (2 - band.is_real) for band in self.basis.bands)
        nn.init.normal_(self.weight, std=math.sqrt(self.orientations / products / self.in_channels))

    def taps(self, weight: Tensor) -> Tensor:
        return weight.transpose(1, 2)

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, orientations={self.orientations}"


class SteerableGroupConv2d(_SpectralConv):
    """The convolution over positions and orientations of Weiler et al.'s SFCNN.

    (N, C, G, H, W) to (N, C', G, H', W'). Slice g answers the filter turned by g / G of a turn,
    so turning the image by 1 / G turns the grid and rolls G by +1. That is exact for half and
    quarter turns, at any image size, and as good as the pixels allow for the others.

    Args:
        orientations: G, from 2 to 64.
        stride: The step between windows, which stay centred on the image.
    """

    lifts = False

    def __init__(
        self,
        in_channels: int,
        out_channels: int,
        kernel_size: int,
        padding: int = 0,
        orientations: int = 16,
        stride: int = 1,
        bias: bool = True,
    ) -> None:
        basis = GroupBasis(kernel_size, 1 if self.lifts else orientations, orientations)
        super().__init__(in_channels, out_channels, basis, padding, stride)
        self.bias = nn.Parameter(torch.zeros(out_channels)) if bias else None

    def forward(self, x: Tensor) -> Tensor:
        x = self.checked(x) if self.lifts else self.checked(x, self.orientations)
        if not (has_kernels(x) and x.is_cpu and x.dtype == torch.float32 and self._is_narrow()):
            return self.convolve(x, _slices, bias=self.bias)
        x, padding = centre_on_grid(x, self.kernel_size, self.stride, self.padding)

        def expand(weight: Tensor, bias: Tensor | None) -> Convolution:
            table = constant(GroupBasis.turned_filters, self.basis, like=weight)
            bank = torch.einsum("ofc,fhyxg->hoyxgc", weight, table).flatten(4).flatten(0, 1)
            geometry = Geometry((self.stride,) * 2, (padding,) * 2, (1, 1))
            return dense_conv(bank.permute(0, 3, 1, 2), bias, geometry, self.orientations)

        return self._memo.get(expand, padding, self.weight, self.bias)(as_image(x))

    def _is_narrow(self) -> bool:
        """Whether channels fill so little of a SIMD pack that expanded filters are faster."""
        size, inputs, slices = self.basis
        products = self.in_channels * self.out_channels * slices / simd_lanes()
        faster = not self.training and products * size**2 <= 300 if self.lifts else products <= 18
        return faster and self.weight.shape[1] * slices * inputs * size**2 <= _MAX_TURNED_TAPS


class SteerableLiftingConv2d(SteerableGroupConv2d):
    """The same from an image, (N, C, H, W), to (N, C', G, H', W')."""

    lifts = True


class CliffordOrientationPool(_SpectralConv):
    """(N, C, G, H, W) to (N, C', 2, H, W). Rolling G by +1 turns the vectors by 1 / G of a turn.

    Each output channel has a learned pattern over the input's channels and orientations. Its
    vector points at the angle, between slices too, by which the pattern must turn to match best.

    Frequency f of a channel's slices is a vector that turns f times as fast as the image, and
    the pattern has a free vector to meet each. Vectors made by giving each slice its own
    direction would be parallel to a filter's made the same way, and leave conv2 at zero.

    Args:
        orientations: G. Probes must fall on every slice and every quarter turn, so G is at
            least 3 and its least common multiple with 4 at most 64.
        refine: How to find the angle between probes: ``"parabola"`` through the winner's
            neighbours, or ``"clifford"``, the chapter's atan2(conv2, conv0), which learns angles
            more slowly.
    """

    def __init__(
        self, in_channels: int, out_channels: int, orientations: int = 16, refine: str = "parabola"
    ) -> None:
        check_int(orientations, "orientations", minimum=3)
        check_refine(refine)
        step = math.lcm(orientations, 4)
        if step > MAX_BINS:
            raise ValueError(
                f"orientations={orientations} needs {step} probes, and the limit is {MAX_BINS}"
            )
        super().__init__(in_channels, out_channels, GroupBasis(1, orientations, orientations), 0, 1)
        self.bins, self.refine = step * math.ceil(16 / step), refine

    def forward(self, x: Tensor) -> Tensor:
        x = self.checked(x, self.orientations)
        return self.convolve(x, _vectors, self.bins, self.refine == "clifford")

    def extra_repr(self) -> str:
        return (
            f"{self.in_channels}, {self.out_channels}, orientations={self.orientations}, "
            f"refine={self.refine!r}"
        )


class MaxOrientationPool(nn.Module):
    """(N, C, G, H, W) to (N, C, 2, H, W): the largest slice, if positive, along its own angle.

    Rolling G by +1 turns the vectors by 1 / G of a turn. Slices that tie to rounding share the
    vector, so it vanishes on a symmetric patch. The angle has no gradient.
    """

    def forward(self, x: Tensor) -> Tensor:
        check_tensor(x, "x", "N", "C", "G", "H", "W")
        return strongest_slice(x)
