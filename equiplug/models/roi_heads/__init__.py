from .adapted_extractor import AdaptedRoIExtractor
from .clifford_roi_head import CliffordRoIHead
from .framed_extractor import CliffordRoIExtractor

__all__ = ["AdaptedRoIExtractor", "CliffordRoIExtractor", "CliffordRoIHead"]
