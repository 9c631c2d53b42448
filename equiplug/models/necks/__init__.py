from .adapter import FeatureAdapter
from .clifford_fpn import CliffordFPN
from .color_fpn import ColorFPN

__all__ = ["CliffordFPN", "ColorFPN", "FeatureAdapter"]
