"""Checkpoints that survive, and the runner that writes them."""

from .hooks import DrawTestImages
from .runner import SafeRunner

__all__ = ["DrawTestImages", "SafeRunner"]
