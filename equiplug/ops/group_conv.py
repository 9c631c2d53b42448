"""Convolution over space and a cyclic group, in whichever form is fastest for its shape."""

import math
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor

from .constants import constant
from .fourier import (
    FILTERS,
    fourier_tables,
    group_fourier_analysis,
    group_fourier_synthesis,
    product_count,
)
from .layout import as_image, from_image
from .library import has_kernels
from .winograd import winograd_group_conv

# Where the forms break even on a CPU with AVX2.
_PRODUCTS_PER_MOVE = 35
_WINOGRAD_CHANNELS = 48  # the harmonic mean of C and C'
_WINOGRAD_PIXELS = 256


class Geometry(NamedTuple):
    """As in ``torch.nn.Conv2d``, each as (vertical, horizontal)."""

    stride: tuple[int, int]
    padding: tuple[int, int]
    dilation: tuple[int, int]


def dense_conv(image: Tensor, bank: Tensor, bias: Tensor | None, geometry: Geometry) -> Tensor:
    """Convolves a 4-D image with a (G, C', C, k, k) filter bank, giving (N, C', G, H', W')."""
    bias = None if bias is None else bias.repeat(len(bank))
    image = image.contiguous(memory_format=torch.channels_last)
    return from_image(F.conv2d(image, bank.flatten(0, 1), bias, *geometry), len(bank))


def group_conv_definition(
    x: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry
) -> Tensor:
    """Output slice g convolves with the weight rolled by g along its group axis."""
    bank = torch.stack([weight.roll(g, dims=2) for g in range(x.shape[2])])
    return dense_conv(as_image(x), bank.transpose(2, 3).flatten(2, 3), bias, geometry)


def fourier_group_conv(
    x: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry
) -> Tensor:
    """The same map as one grouped convolution between an analysis and a synthesis."""
    rotations = x.shape[2]
    table = constant(fourier_tables, rotations, like=x)[FILTERS].to(weight.dtype)
    filters = torch.einsum("fg,ocgyx->foyxc", table, weight).flatten(0, 1).permute(0, 3, 1, 2)
    if bias is not None:  # a constant over G has frequency 0, which is the first product
        bias = F.pad(bias, (0, len(filters) - len(bias)))
    factors = as_image(group_fourier_analysis(x))
    products = F.conv2d(factors, filters, bias, *geometry, groups=len(table))
    return group_fourier_synthesis(from_image(products, len(table)), rotations)


def group_conv(
    x: Tensor, weight: Tensor, bias: Tensor | None, geometry: Geometry, exact: bool = True
) -> Tensor:
    """(N, C, G, H, W) and a (C', C, G, k, k) weight to (N, C', G, H', W'). Commutes with a G roll.

    Rounding the Fourier form to TF32 or half precision does not commute with a roll, where
    rounding the dense form does. ``exact`` keeps to the dense form under those precisions.
    """
    rounded = x.element_size() < 4 or (x.is_cuda and _may_use_tf32(x))
    if not has_kernels(x) or (exact and rounded) or not _repays_transforms(weight, geometry):
        return group_conv_definition(x, weight, bias, geometry)
    if x.is_cpu and not rounded and _suits_winograd(x, weight, geometry):
        return winograd_group_conv(x, weight, bias, geometry.padding[0])
    return fourier_group_conv(x, weight, bias, geometry)


def _may_use_tf32(x: Tensor) -> bool:
    return x.dtype == torch.float32 and torch.backends.cudnn.allow_tf32


def _repays_transforms(weight: Tensor, geometry: Geometry) -> bool:
    """Narrow layers are bound by memory traffic, which analysis and synthesis add to."""
    outputs, inputs, rotations, height, width = weight.shape
    products = product_count(rotations)
    saved = (rotations**2 - products) * outputs * inputs * height * width
    moved = (rotations + products) * (inputs * math.prod(geometry.stride) + outputs)
    return saved >= _PRODUCTS_PER_MOVE * moved


def _suits_winograd(x: Tensor, weight: Tensor, geometry: Geometry) -> bool:
    outputs, inputs = weight.shape[:2]
    return (
        weight.shape[3:] == (3, 3)
        and geometry.stride == geometry.dilation == (1, 1)
        and geometry.padding[0] == geometry.padding[1]
        and 2 * outputs * inputs >= _WINOGRAD_CHANNELS * (outputs + inputs)
        and len(x) * x.shape[3] * x.shape[4] >= _WINOGRAD_PIXELS
    )
