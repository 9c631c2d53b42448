"""Detector parts, registered in mmengine's root registry, which every scope can see.

Every other registered class comes along, so one ``custom_imports`` entry covers all.
"""

# ruff: noqa: F401, F403
from ..datasets.coco_dataset import CocoFileDataset
from ..datasets.oriented_dataset import OrientedDataset
from ..datasets.patch_dataset import PatchDataset
from ..datasets.transforms.color import ChangeLight, RandomColor, RandomLevels, ShiftHue
from ..datasets.transforms.geometric import ExactResize, TurnImage
from ..datasets.transforms.loading import LoadResized
from ..datasets.transforms.windows import OneAxis, RandomWindow
from ..datasets.upright_dataset import UprightDataset
from ..engine import *
from ..evaluation import *
from .backbones import *
from .classifiers import *
from .data_preprocessor import ColorPreprocessor, GreyArrayPreprocessor
from .dense_heads import *
from .detectors import *
from .losses import DenseQualityFocalLoss, EuclideanLoss
from .necks import *
from .roi_heads import *
from .task_modules import *
from .wiring import check_detectors_when_built

check_detectors_when_built()
