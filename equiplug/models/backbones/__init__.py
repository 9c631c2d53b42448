from .chapter_nets import SFCNN, RotEqNet
from .clifford_net import CliffordNet
from .color_cnn import ColorCNN
from .color_resnet import ColorResNet

__all__ = ["SFCNN", "CliffordNet", "ColorCNN", "ColorResNet", "RotEqNet"]
