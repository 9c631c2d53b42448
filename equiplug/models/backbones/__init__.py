from .clifford_net import CliffordNet
from .color_backbone import ColorBackbone
from .color_cnn import ColorCNN
from .color_resnet import ColorResNet
from .roteqnet_sfcnn import SFCNN, RotEqNet
from .short_resnet import ShortResNet
from .turn_net import TurnNet
from .turn_resnet import TurnResNet

__all__ = [
    "SFCNN",
    "CliffordNet",
    "ColorBackbone",
    "ColorCNN",
    "ColorResNet",
    "RotEqNet",
    "ShortResNet",
    "TurnNet",
    "TurnResNet",
]
