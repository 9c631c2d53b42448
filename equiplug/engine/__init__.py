"""The runner and its hooks, checkpoints, and the model file."""

from .bfloat16 import Bfloat16OptimWrapper
from .hooks import DrawTestImages
from .muon import FilterMuon
from .runner import SafeRunner
from .timed_loop import TimedTrainLoop

__all__ = ["Bfloat16OptimWrapper", "DrawTestImages", "FilterMuon", "SafeRunner", "TimedTrainLoop"]
