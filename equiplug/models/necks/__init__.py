from .adapter import FeatureAdapter
from .clifford_fpn import CliffordFPN

__all__ = ["CliffordFPN", "FeatureAdapter"]
