"""Builds a head's coder, assigner or sampler."""

from typing import Any

from mmengine.registry import TASK_UTILS

from .stock import StockAssigner, StockSampler

#: For a method on batches: the stock method that can serve it, and the class that makes it do so.
_STOCK = dict(assign_batch=("assign", StockAssigner), sample_batch=("sample", StockSampler))


def build_task_module(cfg: Any, default: type, needs: str) -> Any:
    """Builds ``cfg``, as ``default`` if it has no type. It must have the attribute ``needs``."""
    module = TASK_UTILS.build({"type": default, **(cfg or {})})
    if hasattr(module, needs):
        return module
    if needs in _STOCK and hasattr(module, _STOCK[needs][0]):
        return _STOCK[needs][1](module)
    raise ValueError(
        f"{type(module).__name__} cannot stand in for {default.__name__}: it has no {needs!r}, "
        "on which this head and its rotation symmetry depend"
    )
