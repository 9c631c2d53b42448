"""Non-maximum suppression between the tiles of an image, which may hold millions of boxes."""

import numpy as np

from .iou import neighbours, paired_iou


def nms_across_tiles(
    boxes: np.ndarray, scores: np.ndarray, labels: np.ndarray, tiles: np.ndarray, threshold: float
) -> np.ndarray:
    """The indices, best first, of the oriented or upright boxes that survive.

    A box is dropped if a kept, better box of its class from another tile overlaps it by more than
    ``threshold``.
    """
    order = np.argsort(-scores, kind="stable")
    boxes, labels, tiles = boxes[order], labels[order], tiles[order]
    better, worse = neighbours(boxes, boxes)
    rivals = (better < worse) & (labels[better] == labels[worse]) & (tiles[better] != tiles[worse])
    better, worse = better[rivals], worse[rivals]
    close = paired_iou(boxes[better], boxes[worse]) > threshold
    kept = np.ones(len(order), bool)
    for winner, loser in sorted(zip(better[close].tolist(), worse[close].tolist(), strict=True)):
        kept[loser] &= ~kept[winner]
    return order[kept]
