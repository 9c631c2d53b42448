"""Detector parts, registered in mmengine's root registry, which every scope can see.

Our pipeline step and visualizer come along, so that one ``custom_imports`` entry covers all.
"""

from ..datasets.transforms import ShiftHue
from ..evaluation.visualizer import ZoomVisualizer
from .backbones import CliffordNet, ColorCNN, ColorResNet
from .dense_heads import ColorRPNHead
from .necks import CliffordFPN, ColorFPN, FeatureAdapter
from .roi_heads import AdaptedRoIExtractor
from .wiring import check_detectors_when_built

check_detectors_when_built()

__all__ = [
    "AdaptedRoIExtractor",
    "CliffordFPN",
    "CliffordNet",
    "ColorCNN",
    "ColorFPN",
    "ColorRPNHead",
    "ColorResNet",
    "FeatureAdapter",
    "ShiftHue",
    "ZoomVisualizer",
]
