"""Equivariant layers and the group actions that they commute with. They need torch alone."""

from ..ops import GroupCosetAvgPool, GroupCosetMaxPool
from .actions import hue_matrix, roll_group, turn_field, turn_hue, turn_image, turn_orientations
from .canonical_color import standardise_hue, standardise_light
from .ceconv import CEConv2d
from .clifford import CliffordConv2d, RotConv2d
from .folding import fold_norms
from .gradient import ImageGradient
from .group import GroupBatchNorm2d, GroupMaxPool2d
from .hue_shifts import HueShifts
from .steerable import SteerableCliffordConv2d
from .steerable_group import (
    CliffordOrientationPool,
    MaxOrientationPool,
    SteerableGroupConv2d,
    SteerableLiftingConv2d,
)
from .vector import (
    MagnitudeBatchNorm2d,
    VectorBatchNorm2d,
    VectorDropout,
    VectorReLU,
    WindowNorm2d,
    vector_lengths,
)
from .vector_pool import VectorAvgPool2d, VectorMaxPool2d

__all__ = [
    "CEConv2d",
    "CliffordConv2d",
    "CliffordOrientationPool",
    "GroupBatchNorm2d",
    "GroupCosetAvgPool",
    "GroupCosetMaxPool",
    "GroupMaxPool2d",
    "HueShifts",
    "ImageGradient",
    "MagnitudeBatchNorm2d",
    "MaxOrientationPool",
    "RotConv2d",
    "SteerableCliffordConv2d",
    "SteerableGroupConv2d",
    "SteerableLiftingConv2d",
    "VectorAvgPool2d",
    "VectorBatchNorm2d",
    "VectorDropout",
    "VectorMaxPool2d",
    "VectorReLU",
    "WindowNorm2d",
    "fold_norms",
    "hue_matrix",
    "roll_group",
    "standardise_hue",
    "standardise_light",
    "turn_field",
    "turn_hue",
    "turn_image",
    "turn_orientations",
    "vector_lengths",
]
