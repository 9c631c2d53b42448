from .clifford_net import CliffordNet
from .color_cnn import ColorCNN

__all__ = ["CliffordNet", "ColorCNN"]
