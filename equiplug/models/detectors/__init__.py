"""Detector classes."""

from .clifford_rcnn import CliffordRCNN

__all__ = ["CliffordRCNN"]
