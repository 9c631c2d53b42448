from .clifford_net import CliffordNet
from .color_cnn import ColorCNN
from .color_resnet import ColorResNet

__all__ = ["CliffordNet", "ColorCNN", "ColorResNet"]
