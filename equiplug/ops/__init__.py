"""The public ops. Each has compiled kernels, and a reference implementation in plain PyTorch."""

from .coset_pool import GroupCosetAvgPool, GroupCosetMaxPool, coset_avg_pool, coset_max_pool
from .fourier import (
    GroupFourierAnalysis,
    GroupFourierSynthesis,
    group_fourier_analysis,
    group_fourier_synthesis,
)
from .orientation import OrientationPool, orientation_pool
from .transform import analyse, synthesise

__all__ = [
    "GroupCosetAvgPool",
    "GroupCosetMaxPool",
    "GroupFourierAnalysis",
    "GroupFourierSynthesis",
    "OrientationPool",
    "analyse",
    "coset_avg_pool",
    "coset_max_pool",
    "group_fourier_analysis",
    "group_fourier_synthesis",
    "orientation_pool",
    "synthesise",
]
