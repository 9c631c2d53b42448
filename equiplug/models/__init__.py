"""Detector parts, registered in mmengine's root registry, which every scope can see."""

from .backbones import CliffordNet, ColorCNN
from .dense_heads import ColorRPNHead
from .necks import CliffordFPN, FeatureAdapter
from .roi_heads import AdaptedRoIExtractor
from .wiring import check_detectors_when_built

check_detectors_when_built()

__all__ = [
    "AdaptedRoIExtractor",
    "CliffordFPN",
    "CliffordNet",
    "ColorCNN",
    "ColorRPNHead",
    "FeatureAdapter",
]
