"""Whether a detector's boxes stay put when the colours turn."""

import copy
from collections.abc import Iterable
from typing import Any

import torch
from torch import nn

from ..nn import turn_hue

PIXEL_TOLERANCE = 0.01
SCORE_TOLERANCE = 1e-4


def count_kept(first: Any, second: Any) -> int:
    """How many detections of ``first`` have a twin in ``second``; both are ``InstanceData``."""
    same = first.labels[:, None] == second.labels
    same &= (first.scores[:, None] - second.scores).abs() <= SCORE_TOLERANCE
    same &= ((first.bboxes[:, None] - second.bboxes).abs() <= PIXEL_TOLERANCE).all(dim=2)
    return int(same.any(dim=1).sum())


@torch.no_grad()
def hue_roll_agreement(detector: nn.Module, batches: Iterable[dict]) -> tuple[int, int]:
    """(kept, total) detections under both rolls of the channels of a test loader's uint8 images.

    A detection that appears counts against the detector like one that vanishes.
    """
    model: Any = detector.eval()
    kept = total = 0
    for batch in batches:
        original, *rolled = (
            model.test_step(
                dict(copy.deepcopy(batch), inputs=[turn_hue(x, steps) for x in batch["inputs"]])
            )
            for steps in range(3)
        )
        for samples in rolled:
            for before, after in zip(original, samples, strict=True):
                kept += count_kept(before.pred_instances, after.pred_instances)
                total += max(len(before.pred_instances), len(after.pred_instances))
    return kept, total
