"""IoU of arrays of oriented or upright boxes, in time that grows with the pairs that touch."""

import numpy as np
import shapely
import torch

from ..ops.rotated_iou import paired_iou_rotated
from .boxes import to_boxes, to_quads


def _oriented(boxes: np.ndarray) -> torch.Tensor:
    return torch.tensor(to_boxes(to_quads(boxes)) if boxes.shape[1] == 4 else boxes).double()


def paired_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """The IoU of each box with the box in the same row of ``second``."""
    return paired_iou_rotated(_oriented(first), _oriented(second)).numpy()


def _hulls(boxes: np.ndarray) -> np.ndarray:
    """A box that is not finite, such as a diverged model's, shrinks to a point."""
    quads = to_quads(np.where(np.isfinite(boxes).all(axis=1, keepdims=True), boxes, 0))
    return shapely.box(*quads.min(axis=1).T, *quads.max(axis=1).T)


def neighbours(boxes: np.ndarray, others: np.ndarray) -> np.ndarray:
    """A row of indices into ``boxes`` and one into ``others``, for the pairs whose hulls meet."""
    return shapely.STRtree(_hulls(others)).query(_hulls(boxes))


def best_matches(boxes: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """For each box, the index in ``others`` of its best overlap (-1 if none), and that IoU."""
    first, second = neighbours(boxes, others)
    ious = paired_iou(boxes[first], others[second])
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
