"""IoU of oriented or upright boxes, in time that grows with the number of pairs that touch.

mmcv's IoU and NMS try every pair, and on a CPU they go wrong on nearly identical boxes, which an
equivariant detector produces. Shapely has neither fault.
"""

import numpy as np
import shapely

from .boxes import to_quads


def finite_quads(boxes: np.ndarray) -> np.ndarray:
    """Corners. A box that is not finite, such as a diverged model's, shrinks to a point."""
    return to_quads(np.where(np.isfinite(boxes).all(axis=1, keepdims=True), boxes, 0))


def _polygons(boxes: np.ndarray) -> np.ndarray:
    return shapely.polygons(finite_quads(boxes))


def polygon_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    shared = shapely.area(shapely.intersection(first, second))
    return shared / np.maximum(shapely.area(first) + shapely.area(second) - shared, 1e-12)


def paired_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The IoU of each box with the box in the same row of ``second``."""
    return polygon_iou(_polygons(first), _polygons(second))


def best_matches(boxes: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each box, the index in ``others`` of its best overlap (-1 if none), and that IoU."""
    polygons, tree = _polygons(boxes), shapely.STRtree(_polygons(others))
    first, second = tree.query(polygons)
    ious = polygon_iou(polygons[first], tree.geometries[second])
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
