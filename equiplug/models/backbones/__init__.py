from .clifford_net import CliffordNet
from .color_cnn import ColorCNN
from .color_resnet import ColorResNet
from .roteqnet_sfcnn import SFCNN, RotEqNet
from .turn_net import TurnNet
from .turn_resnet import TurnResNet

__all__ = ["SFCNN", "CliffordNet", "ColorCNN", "ColorResNet", "RotEqNet", "TurnNet", "TurnResNet"]
