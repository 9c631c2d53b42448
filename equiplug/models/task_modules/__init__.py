"""Box coders, assigners and samplers of the oriented heads."""

from .assigners import GaussianPointAssigner, RotatedIoUAssigner
from .coders import BoxFrameCoder, PointVectorCoder
from .samplers import HardNegativeSampler

__all__ = [
    "BoxFrameCoder",
    "GaussianPointAssigner",
    "HardNegativeSampler",
    "PointVectorCoder",
    "RotatedIoUAssigner",
]
