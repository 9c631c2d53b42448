"""Colour- and rotation-equivariant detectors for MMDetection and MMRotate.

``equiplug.load(path)`` opens a trained detector. A config names a registered part as
``type="equiplug.X"``, which mmengine resolves here.
"""

import importlib
from typing import Any

__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    # These are imported on first use, because they need the mm* packages and ``nn`` must not.
    if name == "load":
        return importlib.import_module(f"{__name__}.apis.predictor").load
    if not name[:1].isupper():
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.models"), name)
