"""IoU and NMS of (cx, cy, w, h, angle) boxes, on the tensors' device and without waiting for it.

mmcv's NMS copies to the host, and its IoU can be anything from 0 to 1.35 for nearly identical
boxes, which an equivariant detector produces. This method has no special cases to get wrong.
"""

import torch
from torch import Tensor

from .library import has_kernels, kernels


def _share_of(value: Tensor, start: Tensor, run: Tensor) -> Tensor:
    return ((value - start) / torch.where(run == 0, 1, run)).clamp(0, 1)


def _clamped(value: Tensor, limit: Tensor) -> Tensor:
    return value.minimum(limit).maximum(-limit)


def rotated_iou_reference(first: Tensor, second: Tensor) -> Tensor:
    """The IoU of (..., 5) boxes that broadcast against each other.

    In the frame of the first box, the outline of the second is clamped to the first's sides. It
    then encloses just the intersection, whose area is the integral of x dy along it.
    """
    x, y, w, h, angle = first[..., None].unbind(-2)
    other_x, other_y, length, width, other_angle = second[..., None].unbind(-2)
    dx, dy, cos, sin = other_x - x, other_y - y, angle.cos(), angle.sin()
    along_x, along_y = (other_angle - angle).cos(), (other_angle - angle).sin()
    run_x = torch.cat([-width * along_y, -length * along_x, width * along_y, length * along_x], -1)
    run_y = torch.cat([width * along_x, -length * along_y, -width * along_x, length * along_y], -1)
    x, y = (
        centre - (run + torch.cat([run[..., 1:], run[..., :1]], -1)) / 2
        for centre, run in [(dx * cos + dy * sin, run_x), (dy * cos - dx * sin, run_y)]
    )
    # Of each edge, only the part between the first box's long sides adds to the integral.
    y0, y1 = _clamped(y, h / 2), _clamped(y + run_y, h / 2)
    start, end = (x + run_x * _share_of(level, y, run_y) for level in (y0, y1))
    x0, x1 = _clamped(start, w / 2), _clamped(end, w / 2)
    middle = (_share_of(x0, start, end - start) + _share_of(x1, start, end - start)) / 2
    shared = ((x1 + (x0 - x1) * middle) * (y1 - y0)).sum(-1)
    iou = shared / ((w * h + length * width)[..., 0] - shared)
    return torch.where(iou > 1e-6, iou, 0)  # Less is a rounding error, and NaN overlaps nothing.


def box_iou_rotated(first: Tensor, second: Tensor) -> Tensor:
    """Maps (N, n, 5) and (N, m, 5) boxes to their (N, n, m) IoUs, which have no gradient."""
    first, second = first.detach(), second.detach()
    if has_kernels(first):
        return kernels().box_iou_rotated(first, second)
    return rotated_iou_reference(first[:, :, None], second[:, None])


def paired_iou_rotated(first: Tensor, second: Tensor) -> Tensor:
    """The IoU of each of the (..., 5) boxes with the one in the same place in ``second``."""
    return box_iou_rotated(first.reshape(-1, 1, 5), second.reshape(-1, 1, 5)).view(first.shape[:-1])


def nms_rotated(boxes: Tensor, groups: Tensor, threshold: float, limit: int = -1) -> Tensor:
    """Marks the boxes that no kept, better box of their group overlaps by more than ``threshold``.

    Args:
        boxes: (N, n, 5), best first.
        groups: (N, n) integers. Padding has -1, and comes last.
        limit: The most boxes to keep in each image, if it is positive.
    """
    if has_kernels(boxes):
        return kernels().nms_rotated(boxes.detach(), groups, threshold, limit) >= 0
    kept = groups >= 0
    for i in range(boxes.shape[1]):
        best, rest = slice(i, i + 1), slice(i + 1, None)
        close = rotated_iou_reference(boxes[:, best], boxes[:, rest]) > threshold
        kept[:, rest] &= ~(close & kept[:, best] & (groups[:, best] == groups[:, rest]))
    return kept & (kept.cumsum(dim=1) <= limit) if limit > 0 else kept
