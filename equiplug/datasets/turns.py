"""Pipeline steps that resize and turn an image with its oriented boxes."""

import math

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.registry import TRANSFORMS

from ..ops.checks import check_int


def _similarity(
    source: np.ndarray, target: np.ndarray, angle: float, scale: float = 1
) -> np.ndarray:
    """The 3x3 map that takes the point ``source`` to ``target``, turning clockwise about it."""
    cos, sin = scale * math.cos(angle), scale * math.sin(angle)
    linear = np.array([[cos, -sin], [sin, cos]]).round(12)  # a quarter turn has exact zeros
    return np.block([[linear, (target - linear @ source)[:, None]], [0, 0, 1]])


def _warp(results: dict, matrix: np.ndarray, size: tuple[int, int], interpolation: int) -> None:
    """Beyond the image lies its mean colour. OpenCV counts from a pixel's centre, boxes do not."""
    image, linear = results["img"], matrix[:2, :2]
    shift = matrix[:2, 2] + linear.sum(axis=1) / 2 - 0.5
    results["img"] = cv2.warpAffine(
        image, np.c_[linear, shift], size, flags=interpolation, borderValue=cv2.mean(image)
    )
    results["img_shape"] = size[::-1]


@TRANSFORMS.register_module()
class ExactResize(BaseTransform):
    """Scales image and boxes by ``factor``. Unlike ``Resize``, it commutes with a quarter turn."""

    def __init__(self, factor: float) -> None:
        if not 0 < factor <= 16:
            raise ValueError(f"factor must be above 0 and at most 16, not {factor}")
        self.factor = factor

    def transform(self, results: dict) -> dict:
        old = results["img"].shape[1::-1]
        new = [max(round(side * self.factor), 1) for side in old]
        results["img"] = cv2.resize(results["img"], new, interpolation=cv2.INTER_LINEAR_EXACT)
        results["img_shape"] = new[1], new[0]
        results["scale_factor"] = new[0] / old[0], new[1] / old[1]
        if "gt_bboxes" in results:
            results["gt_bboxes"].rescale_(results["scale_factor"])
        return results


@TRANSFORMS.register_module()
class TurnImage(BaseTransform):
    """Turns a test image clockwise, on a canvas that holds all of it.

    It follows any resize. Boxes are in the original's pixels, as in every test pipeline.
    """

    def __init__(self, degrees: float) -> None:
        self.angle = math.radians(degrees)

    def transform(self, results: dict) -> dict:
        boxes = results.get("gt_bboxes")
        if boxes is None or boxes.box_dim == 4:
            raise ValueError("a turn needs oriented boxes, loaded in the test pipeline")
        size = np.array(results["img"].shape[1::-1])
        canvas = np.ceil(np.abs(_similarity(size, size, self.angle)[:2, :2]) @ size).astype(int)
        matrix = _similarity(size / 2, canvas / 2, self.angle)
        _warp(results, matrix, (int(canvas[0]), int(canvas[1])), cv2.INTER_CUBIC)
        # The boxes turn at the resized scale too, which may differ slightly between the axes.
        scale = np.array(results.get("scale_factor", (1, 1)), float)
        boxes.rescale_(tuple(scale))
        boxes.rotate_(tuple(size / 2), math.degrees(self.angle))
        boxes.translate_(tuple((canvas - size) / 2))
        boxes.rescale_(tuple(1 / scale))
        results["ori_shape"] = tuple((canvas / scale).round().astype(int).tolist())[::-1]
        return results


@TRANSFORMS.register_module()
class RandomWindow(BaseTransform):
    """Cuts a ``size`` x ``size`` window at a random scale and angle, most often around an object.

    Objects cover little of an aerial image, so windows show a detector more of them for the same
    work. An object stays if its centre does.

    Args:
        scales: The range of the zoom.
        turn: Whether the angle is random.
        on_object: The share of windows that are made to hold a random object.
    """

    def __init__(
        self,
        size: int,
        scales: tuple[float, float] = (0.75, 1.33),
        turn: bool = True,
        on_object: float = 0.7,
    ) -> None:
        check_int(size, "size")
        self.size, self.scales, self.turn, self.on_object = size, scales, turn, on_object

    def transform(self, results: dict) -> dict:
        boxes = results["gt_bboxes"]
        if boxes.box_dim != 8:
            raise ValueError("RandomWindow needs corners: put it before any ConvertBoxType")
        source = np.random.uniform(0, results["img"].shape[1::-1])
        target = np.full(2, self.size / 2)
        if len(boxes) and np.random.rand() < self.on_object:
            source = boxes.centers[np.random.randint(len(boxes))].numpy()
            target = np.random.uniform(0.1, 0.9, 2) * self.size
        angle = np.random.uniform(0, 2 * math.pi) if self.turn else 0
        matrix = _similarity(
            source, target, angle, math.exp(np.random.uniform(*np.log(self.scales)))
        )
        _warp(results, matrix, (self.size, self.size), cv2.INTER_LINEAR)
        boxes.project_(matrix)
        inside = ((boxes.centers >= 0) & (boxes.centers <= self.size)).all(dim=1).numpy()
        for key in ("gt_bboxes", "gt_bboxes_labels", "gt_ignore_flags"):
            results[key] = results[key][inside]
        return results
