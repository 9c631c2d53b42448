"""The runner and its hooks, checkpoints, and the model file."""

from .hooks import DrawTestImages
from .runner import SafeRunner
from .timed_loop import TimedTrainLoop

__all__ = ["DrawTestImages", "SafeRunner", "TimedTrainLoop"]
