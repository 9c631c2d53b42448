"""Measures, tables and pictures of what a detector finds."""

from .coco import CocoFileMetric
from .oriented import OrientedMetric
from .patches import PatchMetric
from .visualizer import ZoomVisualizer

__all__ = ["CocoFileMetric", "OrientedMetric", "PatchMetric", "ZoomVisualizer"]
