"""Training transforms that choose which part of an image a detector sees."""

import math
from collections.abc import Sequence
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform, Compose
from mmengine.registry import TRANSFORMS

from ...ops.checks import check_int
from ...structures.boxes import angle_distance, le90, to_boxes, to_quads
from ...structures.iou import parts_in_view
from .warps import GREY, similarity, warp

#: Thresholds on the visible share of an object. Between the lower two, and between the upper two,
#: data sets differ in how they label it, so it is ignored.
_GONE, _PART, _MOST, _WHOLE = 0.1, 0.25, 0.8, 0.95


def _corners(results: dict, step: object) -> Any:
    if results["gt_bboxes"].box_dim != 8:
        raise ValueError(f"{type(step).__name__} needs corners: put it before any ConvertBoxType")
    return results["gt_bboxes"]


def _keep(results: dict, kept: np.ndarray) -> dict:
    for key in ("gt_bboxes", "gt_bboxes_labels", "gt_ignore_flags"):
        results[key] = results[key][kept]
    return results


def _centre_in_view(results: dict) -> np.ndarray:
    centres = results["gt_bboxes"].centers.numpy()
    return ((centres >= 0) & (centres <= results["img_shape"][::-1])).all(axis=1)


@TRANSFORMS.register_module()
class RandomWindow(BaseTransform):
    """Cuts a ``size`` x ``size`` window at a random scale and angle, most often around an object.

    Objects cover little of an aerial image, so windows show a detector more of them for the same
    work. It takes labels as corners, or with ``turn=False`` as upright boxes too.

    Args:
        scales: The range of the zoom.
        turn: Whether the angle is random.
        on_object: The share of windows that are made to hold a random object.
        cut: How to label an object that the window cuts. It should match the data set's own rule.
            ``"whole"``: it keeps its box if its centre is in view. ``"upright"``: it gets the
            upright box of what is in view, as in HIT-UAV. That cannot train a heading.
        transforms: Steps that change the pixels alone. They run on the part of the image that the
            window shows, so their cost does not grow with the image.
    """

    def __init__(
        self,
        size: int,
        scales: tuple[float, float] = (0.75, 1.33),
        turn: bool = True,
        on_object: float = 0.7,
        cut: str = "whole",
        transforms: Sequence[dict] = (),
    ) -> None:
        check_int(size, "size")
        if cut not in ("whole", "upright"):
            raise ValueError(f"cut must be 'whole' or 'upright', not {cut!r}")
        self.size, self.scales, self.turn = size, scales, turn
        self.on_object, self.cut, self.transforms = on_object, cut, Compose(list(transforms))

    def transform(self, results: dict) -> dict:
        is_upright = results["gt_bboxes"].box_dim == 4 and not self.turn
        boxes = results["gt_bboxes"] if is_upright else _corners(results, self)
        source = np.random.uniform(0, results["img"].shape[1::-1])
        target = np.full(2, self.size / 2)
        if len(boxes) and np.random.rand() < self.on_object:
            source = boxes.centers[np.random.randint(len(boxes))].numpy()
            target = np.random.uniform(0.2, 0.8, 2) * self.size
        angle = np.random.uniform(0, 2 * math.pi) if self.turn else 0
        matrix = similarity(
            source, target, angle, math.exp(np.random.uniform(*np.log(self.scales)))
        )
        crop = self._crop(results, np.linalg.inv(matrix))
        warp(results, matrix @ crop, (self.size, self.size), cv2.INTER_LINEAR)
        boxes.project_(matrix)
        return _keep(
            results, _centre_in_view(results) if self.cut == "whole" else self._box_parts(results)
        )

    def _crop(self, results: dict, to_image: np.ndarray) -> np.ndarray:
        """Keeps only the pixels under the window, and returns the map from them to the image."""
        corners = to_quads(np.array([[0, 0, self.size, self.size]]))[0]
        corners = corners @ to_image[:2, :2].T + to_image[:2, 2]
        last = np.array(results["img"].shape[1::-1]) - 1
        (left, top), (right, bottom) = (
            np.clip(point, 0, last).astype(int)
            for point in (corners.min(0) - 2, corners.max(0) + 2)
        )
        part = np.ascontiguousarray(results["img"][top : bottom + 1, left : right + 1])
        results["img"] = self.transforms(dict(img=part))["img"]
        return similarity(np.zeros(2), np.array([left, top]), 0)

    def _box_parts(self, results: dict) -> np.ndarray:
        """Relabels the objects that the edge cuts, and says which are in view."""
        boxes = results["gt_bboxes"]
        has_corners = boxes.box_dim == 8
        quads = boxes.vertices.numpy() if has_corners else to_quads(boxes.numpy())
        shares, hulls = parts_in_view(quads, self.size)
        if not has_corners:
            boxes.clip_(results["img_shape"])
            results["gt_ignore_flags"] = results["gt_ignore_flags"] | (shares < _PART)
            return shares > _GONE
        cut = (shares > _GONE) & (shares < _WHOLE)
        boxes.tensor[cut] = boxes.tensor.new_tensor(to_quads(hulls[cut]).reshape(-1, 8))
        unsure = cut & ((shares < _PART) | (shares > _MOST))
        results["gt_ignore_flags"] = results["gt_ignore_flags"] | unsure
        return shares > _GONE


@TRANSFORMS.register_module()
class OneAxis(BaseTransform):
    """Shows only objects within ``degrees`` of the x axis, to test what a detector makes of others.

    It rotates the image about a random object until that object is aligned with the axis, and
    paints over the objects that then are not.
    """

    def __init__(self, degrees: float = 10) -> None:
        self.limit = math.radians(degrees)

    def transform(self, results: dict) -> dict:
        boxes = _corners(results, self)
        if not len(boxes):
            return results
        angles = le90(to_boxes(boxes.numpy()))[:, 4]
        chosen = np.random.randint(len(boxes))
        rotation = np.random.uniform(-self.limit, self.limit) - angles[chosen]
        centre = boxes.centers[chosen].numpy()
        matrix = similarity(centre, centre, rotation)
        warp(results, matrix, results["img"].shape[1::-1], cv2.INTER_LINEAR)
        boxes.project_(matrix)
        aligned = angle_distance(angles, -rotation, math.pi) <= self.limit
        for quad in boxes.vertices.numpy()[~aligned]:
            cv2.fillConvexPoly(results["img"], quad.round().astype(np.int32), GREY)
        return _keep(results, aligned & _centre_in_view(results))
