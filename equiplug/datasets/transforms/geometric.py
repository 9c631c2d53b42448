"""Pipeline steps that resize and turn an image with its oriented boxes."""

import math

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.registry import TRANSFORMS

from .warps import similarity, warp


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
    """Turns a test image clockwise, on a grey canvas that holds all of it.

    It follows any resize. Boxes are in the original's pixels, as in every test pipeline.
    """

    def __init__(self, degrees: float) -> None:
        self.angle = math.radians(degrees)

    def transform(self, results: dict) -> dict:
        boxes = results.get("gt_bboxes")
        if boxes is None or boxes.box_dim == 4:
            raise ValueError("a turn needs oriented boxes, loaded in the test pipeline")
        size = np.array(results["img"].shape[1::-1])
        canvas = np.ceil(np.abs(similarity(size, size, self.angle)[:2, :2]) @ size).astype(int)
        matrix = similarity(size / 2, canvas / 2, self.angle)
        warp(results, matrix, (int(canvas[0]), int(canvas[1])), cv2.INTER_CUBIC)
        # The boxes turn at the resized scale too, which may differ slightly between the axes.
        scale = np.array(results.get("scale_factor", (1, 1)), float)
        boxes.rescale_(tuple(scale))
        boxes.rotate_(tuple(size / 2), math.degrees(self.angle))
        boxes.translate_(tuple((canvas - size) / 2))
        boxes.rescale_(tuple(1 / scale))
        results["ori_shape"] = tuple((canvas / scale).round().astype(int).tolist())[::-1]
        return results
