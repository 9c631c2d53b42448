"""Which edge of a box is its front, and whether labels hold a heading at all."""

import math
from collections.abc import Sequence

import numpy as np

from ...errors import InputError
from ...structures.boxes import to_boxes
from .labels import LabelledImage

#: The edges of a box before its rotation, clockwise. Corner labels start with the top edge.
FRONTS = ("top", "right", "bottom", "left")
#: Corners that are rounded to pixels can leave a half turn by a few degrees.
_HALF_TURN = math.radians(190)


def check_front(front: str | None) -> None:
    if front not in (None, *FRONTS):
        raise InputError(f"front must be one of {', '.join(FRONTS)}, not {front!r}")


def start_at_front(quads: np.ndarray, front: str) -> np.ndarray:
    """Reorders quads whose first edge is the top, so that it is ``front``."""
    if not (steps := FRONTS.index(front)):
        return quads
    first, second = quads[:, 2] - quads[:, 0], quads[:, 3] - quads[:, 1]
    clockwise = first[:, 0] * second[:, 1] > first[:, 1] * second[:, 0]
    order = (np.arange(4) + np.where(clockwise, steps, -steps)[:, None]) % 4
    return quads[np.arange(len(quads))[:, None], order]


def half_turn_fault(images: Sequence[LabelledImage], source: object) -> str | None:
    """Why the labels hold no heading, if their angles stay within a half turn as an axis does."""
    angles = np.sort(to_boxes(np.concatenate([image.quads for image in images]))[:, 4])
    if not len(angles):
        return None
    widest_gap = np.diff(angles, append=angles[0] + 2 * math.pi).max()
    if 2 * math.pi - widest_gap > _HALF_TURN:
        return None
    return (
        f"the angles of the {len(angles)} boxes in {source} never leave a half turn, so they do "
        "not tell the front from the back (roLabelImg saves its angles so). Train without a "
        "heading, or label the fronts with a tool that keeps a full turn"
    )
