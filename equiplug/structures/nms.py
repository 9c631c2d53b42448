"""Non-maximum suppression of oriented or upright boxes."""

import numpy as np
import shapely

from .iou import finite_quads, polygon_iou


def _iou_bound(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """An upper bound on the IoU of paired quads, a hundred times quicker to find than the IoU.

    The intersection lies in one rectangle, and within the other's extent along its two sides.
    """
    areas, shared = [], np.inf
    for frame, other in [(first, second), (second, first)]:
        sides = frame[:, [1, 3]] - frame[:, :1]
        lengths = np.linalg.norm(sides, axis=2)
        along = (
            sides / np.maximum(lengths, 1e-300)[..., None] @ (other - frame[:, :1]).swapaxes(1, 2)
        )
        extents = np.minimum(along.max(axis=2), lengths) - np.maximum(along.min(axis=2), 0)
        shared = np.minimum(shared, extents.clip(min=0).prod(axis=1))
        areas.append(lengths.prod(axis=1))
    return shared / np.maximum(sum(areas) - shared, 1e-12) + 1e-6


def nms_rotated(
    boxes: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    threshold: float,
    origins: np.ndarray | None = None,
) -> np.ndarray:
    """The boxes that no kept, better box of their class overlaps by more than ``threshold``.

    Returns their indices, best first. Boxes with the same entry in ``origins``, such as those
    of one tile, do not suppress each other.
    """
    order = np.argsort(-scores, kind="stable")
    quads, labels = finite_quads(boxes[order]), labels[order]
    polygons = shapely.polygons(quads)
    better, worse = shapely.STRtree(polygons).query(polygons)
    rivals = (better < worse) & (labels[better] == labels[worse])
    if origins is not None:
        rivals &= origins[order[better]] != origins[order[worse]]
    rivals[rivals] = _iou_bound(quads[better[rivals]], quads[worse[rivals]]) > threshold
    better, worse = better[rivals], worse[rivals]
    close = polygon_iou(polygons[better], polygons[worse]) > threshold
    kept = np.ones(len(order), bool)
    for winner, loser in sorted(zip(better[close].tolist(), worse[close].tolist(), strict=True)):
        kept[loser] &= ~kept[winner]
    return order[kept]
