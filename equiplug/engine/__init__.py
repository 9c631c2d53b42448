"""Checkpoints that survive, and the runner that writes them."""

from .runner import SafeRunner

__all__ = ["SafeRunner"]
