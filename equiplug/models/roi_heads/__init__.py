from .adapted_extractor import AdaptedRoIExtractor

__all__ = ["AdaptedRoIExtractor"]
