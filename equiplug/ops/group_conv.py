"""Convolution over space and a cyclic group, in the form that suits its shape on a CPU.

It takes (N, C, G, H, W) and a (C', C, G, k, k) weight to (N, C', G, H', W'), and commutes with a
roll of G. Each form's ``bind`` transforms a weight and a bias, and returns the convolution by them.
"""

import functools
import math
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from .compiled import register_planner
from .dense_conv import Convolution, Dense, Geometry
from .fourier import (
    fourier_filters,
    group_fourier_analysis,
    group_fourier_synthesis,
    product_count,
)
from .fused.plan import Plan
from .fused.winograd import BLOCKS, Winograd
from .layout import as_image, from_image
from .library import has_kernels, is_gpu
from .torch_internals import constant_result

# These are the costs of the steps, in units of one multiplication in a GEMM. They were fitted with
# AVX2. With AVX-512, the form that they choose is 2% slower than the best on average.
_MOVE = {1: 12, 2: 25, 4: 31, 5: 40}  # Transforming one feature, by Winograd block size.
_SPECTRUM = 19  # Fourier-transforming one value, where the channels fill whole SIMD packs.
_READ, _MAKE = 15, 61  # Reading a transformed weight, and making it with its gradient.
_MATRIX = 1e4  # Starting one GEMM.
# torch's convolution multiplies a weight's cost by a factor, and adds one per value and per call.
_DENSE_WEIGHT, _DENSE_PIXEL, _DENSE_CALL = 2, 13, 3e6


@dataclass(frozen=True)
class Fourier:
    """Runs one grouped convolution between a Fourier transform along G and its inverse."""

    geometry: Geometry

    def bind(self, weight: Tensor, bias: Tensor | None) -> Convolution:
        rotations, count = weight.shape[2], product_count(weight.shape[2])
        bank = fourier_filters(weight).flatten(0, 1).permute(0, 3, 1, 2)
        if bias is not None:  # A constant over G has frequency 0, which is the first product.
            bias = F.pad(bias, (0, len(bank) - len(bias)))

        def convolve(x: Tensor) -> Tensor:
            factors = as_image(group_fourier_analysis(x))
            products = F.conv2d(factors, bank, bias, *self.geometry, groups=count)
            return group_fourier_synthesis(from_image(products, count), rotations)

        return convolve


Form = Dense | Fourier | Winograd


def choose_form(x: Tensor, weight: Tensor, geometry: Geometry, training: bool) -> Form:
    """Returns the form with the lowest estimated cost.

    Rounding the Fourier basis to half precision does not commute with a roll, whereas rounding the
    dense form does. So in half precision only training leaves the dense form.
    """
    rounded = x.dtype in (torch.float16, torch.bfloat16)
    if not has_kernels(x) or is_gpu(x) or (rounded and not training):
        return Dense(geometry)
    return _ranked(x.shape, weight.shape, geometry, training, rounded)[0]


@constant_result
def fused_planner(weight: tuple[int, ...], *settings: tuple[int, int]) -> int:
    """For a compiled graph, whose sizes may vary: the number of the planner of the fused forms.

    It is -1 where they would not be the fastest on a usual input. ``settings`` are a geometry's.
    """
    geometry, usual = Geometry(*settings), (2, *weight[1:3], 48, 48)
    is_fused = isinstance(_ranked(usual, weight, geometry, False, False)[0], Winograd)
    return register_planner(_fused_plan, weight, geometry) if is_fused else -1


def _fused_plan(weight: tuple, geometry: Geometry, x: Tensor, _: Tensor, training: bool) -> Plan:
    forms = _ranked(x.shape, weight, geometry, training, False)
    return next(form for form in forms if isinstance(form, Winograd)).plan(weight[2], x)


@functools.lru_cache(maxsize=1024)
def _ranked(
    shape: tuple, weight: tuple, geometry: Geometry, training: bool, rounded: bool
) -> list[Form]:
    images, inputs, rotations, *sides = shape
    outputs, size = weight[0], weight[3:]
    grid = [side / step for side, step in zip(sides, geometry.stride, strict=True)]
    taps, products = math.prod(size), product_count(rotations)
    pixels, per_weight = images * math.prod(grid), _MAKE if training else _READ
    read = inputs * math.prod(map(min, geometry.stride, size))
    spectra = (
        _SPECTRUM
        * (rotations + products)
        * (read * _slowdown(inputs) + outputs * _slowdown(outputs))
    )

    def by_torch(weights: int, columns: int) -> float:
        per_row = pixels * _padded(columns) + _DENSE_WEIGHT * per_weight * columns
        return weights * inputs * per_row + _DENSE_PIXEL * pixels * rotations * (read + outputs)

    def fused(block: int, matrices: int, depth: int) -> float:
        windows = images * math.prod(math.ceil(side / block) for side in grid)
        moved: float = (taps > 1) * _MOVE[block] * (depth * inputs + outputs)
        if training and depth > 9:  # The gradients of large windows overlap, and add up slowly.
            moved *= 1.6
        per_row = windows * _padded(outputs) + per_weight * outputs
        return (
            matrices * (depth * inputs * per_row + windows * moved + _MATRIX)
            + windows * block**2 * spectra
        )

    call = _DENSE_CALL * (4 if training else 1)
    costs: dict[Form, float] = {
        Dense(geometry): by_torch(rotations * taps, rotations * outputs) + call
    }
    square = all(a == b for a, b in (size, *geometry))
    small = size[0] <= 7 and rotations <= 16  # The tables grow with the square of both.
    if not rounded and square and small and geometry.dilation == (1, 1):
        layout = size[0], geometry.stride[0], geometry.padding[0]
        costs[Winograd(1, *layout)] = fused(1, products, taps)
        for block in BLOCKS if layout[:2] == (3, 1) else ():
            costs[Winograd(block, *layout)] = fused(block, products * (block + 2) ** 2, 1)
    else:
        calls = 10 * _DENSE_CALL
        costs[Fourier(geometry)] = by_torch(products * taps, outputs) + pixels * spectra + calls
    return sorted(costs, key=costs.__getitem__)


def _padded(channels: int) -> int:
    """Rounds up to whole AVX2 packs."""
    return math.ceil(channels / 8) * 8


def _slowdown(channels: int) -> int:
    """Returns how much slower a transform is when its channels leave most of a pack empty."""
    return 1 if channels >= 8 else 2 if channels >= 4 else 5
