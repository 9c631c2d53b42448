"""Colour- and rotation-equivariant detectors for MMDetection and MMRotate.

A config names a registered part as ``type="equiplug.X"``, which mmengine resolves here.
"""

import importlib
from typing import Any

__version__ = "0.1.0"

# Imported on first use, because they need the mm* packages and ``equiplug.nn`` must not.
_PARTS = {
    "AdaptedRoIExtractor": "models",
    "CliffordFPN": "models",
    "CliffordNet": "models",
    "ColorCNN": "models",
    "ColorRPNHead": "models",
    "FeatureAdapter": "models",
    "ZoomVisualizer": "evaluation",
}


def __getattr__(name: str) -> Any:
    if name not in _PARTS:
        raise AttributeError(f"equiplug has no part {name!r}; it has {', '.join(_PARTS)}")
    return getattr(importlib.import_module(f"{__name__}.{_PARTS[name]}"), name)
