"""Measures and pictures of what a detector finds."""

from .visualizer import ZoomVisualizer

__all__ = ["ZoomVisualizer"]
