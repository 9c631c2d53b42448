"""Convolution over space and a cyclic group, in whichever form is fastest for its shape.

It takes (N, C, G, H, W) and a (C', C, G, k, k) weight to (N, C', G, H', W'), and commutes with a
roll of G. Each form transforms the weight with ``filters``, and then has ``convolve``.
"""

import functools
import math
from dataclasses import dataclass
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .fourier import (
    fourier_filters,
    group_fourier_analysis,
    group_fourier_synthesis,
    product_count,
)
from .layout import as_image, from_image
from .library import has_kernels
from .winograd import Winograd

# What the steps cost, in multiplications of a matrix product, on a CPU with AVX2.
_MOVE = 35  # a value's pass through analysis or synthesis
_READ, _MAKE = 20, 80  # a transformed weight's trip from memory; making it, and its gradient
_CALL = 30e6  # the Python around the kernels
#: The launches of analysis and synthesis on a GPU. An estimate: no GPU has timed it.
_LAUNCHES = 2e9


class Geometry(NamedTuple):
    """As in ``torch.nn.Conv2d``, each as (vertical, horizontal)."""

    stride: tuple[int, int]
    padding: tuple[int, int]
    dilation: tuple[int, int]


def dense_conv(
    image: Tensor, bank: Tensor, bias: Tensor | None, geometry: Geometry, rotations: int
) -> Tensor:
    """Convolves a 4-D image with G x C' filters, giving (N, C', G, H', W')."""
    bias = None if bias is None else bias.repeat(rotations)
    return from_image(F.conv2d(image, bank, bias, *geometry), rotations)


@dataclass(frozen=True)
class Dense:
    """The definition: output slice g convolves with the weight rolled by g along its group axis."""

    geometry: Geometry

    def filters(self, weight: Tensor) -> Tensor:
        rolled = [weight.roll(g, dims=2).permute(0, 3, 4, 2, 1) for g in range(weight.shape[2])]
        return torch.cat(rolled).contiguous().flatten(3).permute(0, 3, 1, 2)

    def convolve(self, x: Tensor, filters: Tensor, bias: Tensor | None) -> Tensor:
        return dense_conv(as_image(x), filters, bias, self.geometry, x.shape[2])


@dataclass(frozen=True)
class Fourier:
    """One grouped convolution between an analysis and a synthesis."""

    geometry: Geometry

    def filters(self, weight: Tensor) -> Tensor:
        return fourier_filters(weight).flatten(0, 1).permute(0, 3, 1, 2)

    def convolve(self, x: Tensor, filters: Tensor, bias: Tensor | None) -> Tensor:
        if bias is not None:  # a constant over G has frequency 0, which is the first product
            bias = F.pad(bias, (0, len(filters) - len(bias)))
        count, factors = product_count(x.shape[2]), as_image(group_fourier_analysis(x))
        products = F.conv2d(factors, filters, bias, *self.geometry, groups=count)
        return group_fourier_synthesis(from_image(products, count), x.shape[2])


Form = Dense | Fourier | Winograd


def choose_form(x: Tensor, weight: Tensor, geometry: Geometry, training: bool) -> Form:
    """Only C', k and k of the weight's shape count.

    Rounding the Fourier basis to TF32 or half precision does not commute with a roll, where
    rounding the dense form does. So under those precisions only training leaves the dense form.
    """
    tf32 = x.is_cuda and x.dtype == torch.float32 and torch.backends.cudnn.allow_tf32
    rounded = x.element_size() < 4 or tf32
    if not has_kernels(x) or (rounded and not training):
        return Dense(geometry)
    return _cheapest(x.shape, weight.shape, geometry, training, x.is_cpu, rounded)


@functools.lru_cache(maxsize=1024)
def _cheapest(
    shape: torch.Size,
    weight: torch.Size,
    geometry: Geometry,
    training: bool,
    cpu: bool,
    rounded: bool,
) -> Form:
    images, inputs, rotations, *sides = shape
    outputs, size = weight[0], weight[3:]
    grid = [side / step for side, step in zip(sides, geometry.stride, strict=True)]
    taps, products, pairs = math.prod(size), product_count(rotations), inputs * outputs

    def cost(block: int, weights: int, moved: float) -> float:
        """With ``weights`` for each pair of channels, and values ``moved`` for each block."""
        blocks = images * math.prod(math.ceil(side / block) for side in grid)
        per_weight = blocks + (_MAKE if training else _READ)
        call = bool(moved) * (_CALL if cpu else _LAUNCHES)
        return per_weight * weights * pairs + _MOVE * blocks * moved + call

    spectra = (rotations + products) * (inputs * math.prod(geometry.stride) + outputs)
    costs: dict[Form, float] = {Dense(geometry): cost(1, rotations**2 * taps, 0)}
    square = all(a == b for a, b in (size, *geometry))
    small = size[0] <= 7 and rotations <= 16  # the tables grow with the square of both
    if cpu and not rounded and square and small and geometry.dilation == (1, 1):
        layout = size[0], geometry.stride[0], geometry.padding[0]
        costs[Winograd(1, *layout)] = cost(
            1, products * taps, spectra + products * taps * inputs / 4
        )
        for block in (2, 4) if layout[:2] == (3, 1) else ():
            count = products * (block + 2) ** 2
            costs[Winograd(block, *layout)] = cost(block, count, count * (inputs + outputs))
    else:
        costs[Fourier(geometry)] = cost(1, products * taps, spectra)
    return min(costs, key=costs.__getitem__)
