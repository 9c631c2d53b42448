"""IoU and non-maximum suppression, in time that grows with the pairs that touch.

mmcv's versions try every pair, and on a CPU they go wrong on nearly identical boxes, which an
equivariant detector makes. Shapely does neither.
"""

import numpy as np
import shapely

from .boxes import to_quads


def _quads(boxes: np.ndarray) -> np.ndarray:
    """A box that is not finite, as a diverged model's, overlaps nothing."""
    return to_quads(np.where(np.isfinite(boxes).all(axis=1, keepdims=True), boxes, 0))


def _polygons(boxes: np.ndarray) -> np.ndarray:
    return shapely.polygons(_quads(boxes))


def _iou_bound(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """No less than the IoU of two rectangles' quads, and a hundred times quicker to find.

    What they share lies in each, and within the other's extent along that one's sides.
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


def _iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shared = shapely.area(shapely.intersection(first, second))
    return shared / np.maximum(shapely.area(first) + shapely.area(second) - shared, 1e-12)


def paired_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of each box with the one in the same row."""
    return _iou(_polygons(first), _polygons(second))


def best_matches(boxes: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each box, the first of ``others`` that overlaps it most, or -1, and their IoU."""
    polygons, tree = _polygons(boxes), shapely.STRtree(_polygons(others))
    first, second = tree.query(polygons)
    ious = _iou(polygons[first], tree.geometries[second])
    order = np.lexsort((second, -ious))
    order = order[np.unique(first[order], return_index=True)[1]]
    match, iou = np.full(len(boxes), -1), np.zeros(len(boxes))
    match[first[order]], iou[first[order]] = second[order], ious[order]
    return np.where(iou > 0, match, -1), iou


def parts_in_view(quads: np.ndarray, side: float) -> tuple[np.ndarray, np.ndarray]:
    """The share of each quad that lies on a square image, and that part's (x1, y1, x2, y2)."""
    polygons = shapely.convex_hull(shapely.multipoints(quads))
    parts = shapely.intersection(polygons, shapely.box(0, 0, side, side))
    return shapely.area(parts) / np.maximum(shapely.area(polygons), 1e-12), shapely.bounds(parts)


def nms_rotated(
    boxes: np.ndarray,
    scores: np.ndarray,
    labels: np.ndarray,
    threshold: float,
    origins: np.ndarray | None = None,
) -> np.ndarray:
    """The boxes that no kept, better box of their class overlaps by more than ``threshold``.

    Returns their indices, best first. Boxes with the same entry in ``origins`` spare each other.
    """
    order = np.argsort(-scores, kind="stable")
    quads, labels = _quads(boxes[order]), labels[order]
    polygons = shapely.polygons(quads)
    better, worse = shapely.STRtree(polygons).query(polygons)
    rivals = (better < worse) & (labels[better] == labels[worse])
    if origins is not None:
        rivals &= origins[order[better]] != origins[order[worse]]
    rivals[rivals] = _iou_bound(quads[better[rivals]], quads[worse[rivals]]) > threshold
    better, worse = better[rivals], worse[rivals]
    close = _iou(polygons[better], polygons[worse]) > threshold
    kept = np.ones(len(order), bool)
    for winner, loser in sorted(zip(better[close].tolist(), worse[close].tolist(), strict=True)):
        kept[loser] &= ~kept[winner]
    return order[kept]
