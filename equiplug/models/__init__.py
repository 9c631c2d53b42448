"""Detector parts, registered in mmengine's root registry, which every scope can see.

Our data sets, steps, metrics and visualizer come along: one ``custom_imports`` entry covers all.
"""

from ..datasets.patch_dataset import PatchDataset
from ..datasets.transforms import ShiftHue
from ..evaluation.patches import PatchMetric
from ..evaluation.visualizer import ZoomVisualizer
from .backbones import SFCNN, CliffordNet, ColorCNN, ColorResNet, RotEqNet
from .classifiers import InvariantHead, PatchClassifier, VectorHead
from .dense_heads import ColorRPNHead
from .necks import CliffordFPN, CliffordPoolNeck, ColorFPN, FeatureAdapter
from .roi_heads import AdaptedRoIExtractor
from .wiring import check_detectors_when_built

check_detectors_when_built()

__all__ = [
    "SFCNN",
    "AdaptedRoIExtractor",
    "CliffordFPN",
    "CliffordNet",
    "CliffordPoolNeck",
    "ColorCNN",
    "ColorFPN",
    "ColorRPNHead",
    "ColorResNet",
    "FeatureAdapter",
    "InvariantHead",
    "PatchClassifier",
    "PatchDataset",
    "PatchMetric",
    "RotEqNet",
    "ShiftHue",
    "VectorHead",
    "ZoomVisualizer",
]
