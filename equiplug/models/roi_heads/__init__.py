from .adapted_roi_extractor import AdaptedRoIExtractor
from .clifford_roi_extractor import CliffordRoIExtractor
from .clifford_roi_head import CliffordRoIHead

__all__ = ["AdaptedRoIExtractor", "CliffordRoIExtractor", "CliffordRoIHead"]
