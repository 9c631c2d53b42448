"""Steerable convolutions whose features have one slice for each orientation."""

import math

import torch
from torch import Tensor, nn

from ..ops.checks import check_int, check_tensor
from ..ops.constants import constant
from ..ops.dense_conv import Convolution, Geometry, dense_conv
from ..ops.fused.epilogue import OutputTransform
from ..ops.fused.stencil import stencil
from ..ops.fused.windows import Windows
from ..ops.layout import as_image
from ..ops.library import has_kernels, is_gpu, simd_lanes
from ..ops.orientation import OrientationPooling, check_refine, max_orientation_pool
from ..ops.polar import MAX_BINS
from .bases.spectra import GroupBasis
from .grid import centre_on_grid
from .rotation_conv import RotationConv
from .rotation_parts import Grid, Parts

MAX_ORIENTATIONS = 64
#: Above this many orientations times kernel size, a group convolution's tables take gigabytes.
MAX_SPAN = 1024
#: The largest table from which a narrow layer expands its filters.
_MAX_ROTATED_TAPS = 1 << 22
#: The most pairs of channels for which a traced layer does.
_MAX_TRACED_PAIRS = 16 * 16


def _windows(like: Tensor, basis: GroupBasis, grid: Grid) -> Windows:
    spatial = basis.inputs > 1 and basis.size > 1
    spectrum = stencil(GroupBasis.spectrum, basis, like=like) if spatial else None
    return grid.windows(
        GroupBasis.stages if spatial else GroupBasis.analysis, basis, like, spectrum
    )


def _slice_parts(like: Tensor, basis: GroupBasis, grid: Grid) -> Parts:
    epilogue = OutputTransform(stencil(GroupBasis.synthesis, basis, like=like))
    return Parts(_windows(like, basis, grid), epilogue)


def _vector_parts(like: Tensor, basis: GroupBasis, grid: Grid, bins: int, conv2: bool) -> Parts:
    epilogue = OrientationPooling(constant(GroupBasis.probes, basis, bins, conv2, like=like))
    return Parts(_windows(like, basis, grid), epilogue)


class _SpectralConv(RotationConv):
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

    Maps (N, C, G, H, W) to (N, C', G, H', W'). Slice g is the response to the filter rotated by
    g x 360° / G, so rotating the image by 360° / G rotates the grid and rolls G by +1. That is
    exact for multiples of 90°, at any image size, and as good as the pixels allow otherwise.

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
        if not self._expands(x):
            return self.convolve(x, _slice_parts, bias=self.bias)
        x, padding = centre_on_grid(x, self.kernel_size, self.stride, self.padding)

        def expand(weight: Tensor, bias: Tensor | None) -> Convolution:
            table = constant(GroupBasis.rotated_filters, self.basis, like=weight)
            bank = torch.einsum("ofc,fhyxg->hoyxgc", weight, table).flatten(4).flatten(0, 1)
            geometry = Geometry((self.stride,) * 2, (padding,) * 2, (1, 1))
            return dense_conv(bank.permute(0, 3, 1, 2), bias, geometry, self.orientations)

        return self._filter_cache.get(expand, padding, self.weight, self.bias)(as_image(x))

    def _expands(self, x: Tensor) -> bool:
        """Whether one convolution by expanded filters is the faster form.

        It is where channels fill little of a SIMD pack. A traced graph has none of our kernels, so
        there it is for wider layers too.
        """
        size, inputs, slices = self.basis
        if self.weight.shape[1] * slices * inputs * size**2 > _MAX_ROTATED_TAPS:
            return False
        pairs = self.in_channels * self.out_channels
        if torch.jit.is_tracing():
            return pairs <= _MAX_TRACED_PAIRS
        if is_gpu(x) or not has_kernels(x) or x.dtype != torch.float32:
            return False
        products = pairs * slices / simd_lanes()
        return not self.training and products * size**2 <= 300 if self.lifts else products <= 18


class SteerableLiftingConv2d(SteerableGroupConv2d):
    """Lifts an (N, C, H, W) image to (N, C', G, H', W'), and is otherwise like its base class."""

    lifts = True


class CliffordOrientationPool(_SpectralConv):
    """Maps (N, C, G, H, W) to (N, C', 2, H, W). Rolling G by +1 rotates the vectors by 360° / G.

    Each output channel has a learned pattern over the input's channels and orientations. Its
    vector points at the angle, between slices too, by which the pattern must rotate to match best.

    Frequency f of a channel's slices is a vector that rotates f times as fast as the image, and
    the pattern has a free vector to meet each. Vectors made by giving each slice its own
    direction would be parallel to a filter's made the same way, and leave conv2 at zero.

    Args:
        orientations: G. Probes must fall on every slice and every right angle, so G is at
            least 3 and its least common multiple with 4 at most 64.
        refine: How to find the angle between probes: ``"parabola"`` through the winner's
            neighbours, or ``"clifford"``, Georgiou's atan2(conv2, conv0), which learns angles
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
        return self.convolve(x, _vector_parts, self.bins, self.refine == "clifford")

    def extra_repr(self) -> str:
        return (
            f"{self.in_channels}, {self.out_channels}, orientations={self.orientations}, "
            f"refine={self.refine!r}"
        )


class MaxOrientationPool(nn.Module):
    """Maps (N, C, G, H, W) to (N, C, 2, H, W): the largest slice, if positive, at its own angle.

    Rolling G by +1 rotates the vectors by 360° / G. Slices that tie to rounding share the
    vector, so it vanishes on a symmetric patch. The angle has no gradient.
    """

    def forward(self, x: Tensor) -> Tensor:
        check_tensor(x, "x", "N", "C", "G", "H", "W")
        return max_orientation_pool(x)
