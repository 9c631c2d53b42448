"""Checkpoints that survive, and the runner that writes them."""

from .hooks import DrawTestImages
from .runner import SafeRunner
from .timed_loop import TimedTrainLoop

__all__ = ["DrawTestImages", "SafeRunner", "TimedTrainLoop"]
