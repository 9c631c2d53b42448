"""Keeps a config's caps on the number of boxes from dropping objects from a crowded image."""

from typing import Any

import numpy as np

from .detector import Detections, Detector

_CAPS = ("nms_pre", "max_per_img")
_UNLIMITED = 2**31 - 1
#: An object takes up to this many of an anchor-based RPN's places, before and after its NMS.
_PLACES = dict(nms_pre=48, max_per_img=12)
#: Only detections that beat an untrained model's score of 0.5 are taken as signs of a crowd.
_CONFIDENT = 0.55


def lift_caps(test_cfg: Any, score_thr: float) -> None:
    """Sets the final threshold, and lifts the caps of each stage that a threshold bounds."""
    final = test_cfg.get("rcnn", test_cfg)
    if "score_thr" in final:
        # A box may gain in a later pass, so what is refined must not depend on the threshold.
        has_passes = final.get("passes", 1) > 1
        final["score_thr"] = min(score_thr, final["score_thr"]) if has_passes else score_thr
    for stage in (final, test_cfg.get("rpn") or {}):
        # Without NMS, as in DETR, the cap is the number of the network's outputs.
        if "score_thr" in stage and "nms" in stage:
            stage.update({cap: _UNLIMITED for cap in _CAPS if cap in stage})


def detect_all(detector: Detector, pixels: np.ndarray) -> Detections:
    """Detects again with more proposals for as long as the objects found could fill them.

    A stock RPN has no threshold, so its caps cannot simply be lifted.
    """
    settings = getattr(getattr(detector.model, "rpn_head", None), "test_cfg", None) or {}
    caps = {cap: settings[cap] for cap in _CAPS if settings.get(cap, -1) > 0}
    try:
        while True:
            found = detector(pixels)
            count = int((found.scores > _CONFIDENT).sum())
            if all(settings[cap] >= count * _PLACES[cap] for cap in caps):
                return found
            settings.update({cap: max(settings[cap], 2 * count * _PLACES[cap]) for cap in caps})
    finally:
        settings.update(caps)
