"""Detector parts, registered in mmengine's root registry, which every scope can see.

Every other registered class comes along, so one ``custom_imports`` entry covers all.
"""

from ..datasets.coco_dataset import CocoFileDataset
from ..datasets.oriented_dataset import OrientedDataset
from ..datasets.patch_dataset import PatchDataset
from ..datasets.transforms import RandomLevels, ShiftHue
from ..datasets.turns import ExactResize, TurnImage
from ..datasets.windows import OneAxis, RandomWindow
from ..evaluation.coco import CocoFileMetric
from ..evaluation.oriented import OrientedMetric
from ..evaluation.patches import PatchMetric
from ..evaluation.visualizer import ZoomVisualizer
from ..training.runner import SafeRunner
from .backbones import SFCNN, CliffordNet, ColorCNN, ColorResNet, RotEqNet, TurnNet, TurnResNet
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
    "CocoFileDataset",
    "CocoFileMetric",
    "ColorCNN",
    "ColorFPN",
    "ColorRPNHead",
    "ColorResNet",
    "ExactResize",
    "FeatureAdapter",
    "InvariantHead",
    "OneAxis",
    "OrientedDataset",
    "OrientedMetric",
    "PatchClassifier",
    "PatchDataset",
    "PatchMetric",
    "RandomLevels",
    "RandomWindow",
    "RotEqNet",
    "SafeRunner",
    "ShiftHue",
    "TurnImage",
    "TurnNet",
    "TurnResNet",
    "VectorHead",
    "ZoomVisualizer",
]
