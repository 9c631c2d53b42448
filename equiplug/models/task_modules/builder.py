"""Builds a head's coder, assigner or sampler."""

from typing import Any

from mmengine.registry import TASK_UTILS


def build_task_module(cfg: Any, default: type, needs: str) -> Any:
    """Builds ``cfg``, as ``default`` if it has no type. It must have the attribute ``needs``."""
    module = TASK_UTILS.build({"type": default, **(cfg or {})})
    if not hasattr(module, needs):
        raise ValueError(
            f"{type(module).__name__} cannot stand in for {default.__name__}: it has no {needs!r}, "
            "on which this head and its rotation symmetry depend"
        )
    return module
