from .clifford_rpn_head import CliffordRPNHead
from .color_rpn_head import ColorRPNHead

__all__ = ["CliffordRPNHead", "ColorRPNHead"]
