"""Detector parts, registered in mmengine's root registry, which every scope can see.

Our data sets, steps, metrics and visualizer come along: one ``custom_imports`` entry covers all.
"""

from ..datasets.oriented_dataset import OrientedDataset
from ..datasets.patch_dataset import PatchDataset
from ..datasets.transforms import RandomLevels, ShiftHue
from ..datasets.turns import ExactResize, RandomWindow, TurnImage
from ..evaluation.oriented import OrientedMetric
from ..evaluation.patches import PatchMetric
from ..evaluation.visualizer import ZoomVisualizer
from .backbones import SFCNN, CliffordNet, ColorCNN, ColorResNet, RotEqNet, TurnResNet
from .classifiers import InvariantHead, PatchClassifier, VectorHead
from .clifford_rcnn import CliffordRCNN
from .dense_heads import CliffordRPNHead, ColorRPNHead
from .necks import CliffordFPN, CliffordPoolNeck, ColorFPN, FeatureAdapter
from .roi_heads import AdaptedRoIExtractor, CliffordRoIExtractor, CliffordRoIHead
from .wiring import check_detectors_when_built

check_detectors_when_built()

__all__ = [
    "SFCNN",
    "AdaptedRoIExtractor",
    "CliffordFPN",
    "CliffordNet",
    "CliffordPoolNeck",
    "CliffordRCNN",
    "CliffordRPNHead",
    "CliffordRoIExtractor",
    "CliffordRoIHead",
    "ColorCNN",
    "ColorFPN",
    "ColorRPNHead",
    "ColorResNet",
    "ExactResize",
    "FeatureAdapter",
    "InvariantHead",
    "OrientedDataset",
    "OrientedMetric",
    "PatchClassifier",
    "PatchDataset",
    "PatchMetric",
    "RandomLevels",
    "RandomWindow",
    "RotEqNet",
    "ShiftHue",
    "TurnImage",
    "TurnResNet",
    "VectorHead",
    "ZoomVisualizer",
]
