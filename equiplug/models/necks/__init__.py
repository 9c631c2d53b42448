from .adapter import FeatureAdapter
from .clifford_fpn import CliffordFPN
from .color_fpn import ColorFPN
from .orientation_pool import CliffordPoolNeck

__all__ = ["CliffordFPN", "CliffordPoolNeck", "ColorFPN", "FeatureAdapter"]
