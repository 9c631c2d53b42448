"""Equivariant layers and the group actions that they commute with. Needs torch alone."""

from ..ops import GroupCosetAvgPool, GroupCosetMaxPool
from .actions import hue_matrix, roll_group, turn_field, turn_hue, turn_image
from .ceconv import CEConv2d
from .group import GroupBatchNorm2d, GroupMaxPool2d
from .steerable import SteerableCliffordConv2d
from .vector import VectorAvgPool2d, VectorBatchNorm2d, VectorMaxPool2d, VectorReLU, vector_lengths

__all__ = [
    "CEConv2d",
    "GroupBatchNorm2d",
    "GroupCosetAvgPool",
    "GroupCosetMaxPool",
    "GroupMaxPool2d",
    "SteerableCliffordConv2d",
    "VectorAvgPool2d",
    "VectorBatchNorm2d",
    "VectorMaxPool2d",
    "VectorReLU",
    "hue_matrix",
    "roll_group",
    "turn_field",
    "turn_hue",
    "turn_image",
    "vector_lengths",
]
