"""Pipeline steps that resize and rotate an image with its oriented boxes."""

import math

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.registry import TRANSFORMS

from .warps import similarity, warp


def _area_sums(pixels: np.ndarray, new: int, dtype: type) -> np.ndarray:
    """Shrinks axis 0 to ``new`` rows, each the old length times the mean of what it covers."""
    old = len(pixels)
    starts = np.arange(new)[:, None] * old  # in units of which an old row has ``new``
    rows = starts // new + np.arange(math.ceil(old / new) + 1)
    overlaps = np.minimum(starts + old, (rows + 1) * new) - np.maximum(starts, rows * new)
    taps = pixels.reshape(old, -1)[rows.clip(max=old - 1)]
    sums = np.einsum("nt,ntx->nx", overlaps.clip(min=0).astype(dtype), taps)
    return sums.reshape(new, *pixels.shape[1:])


def _shrink_by_area(image: np.ndarray, width: int, height: int) -> np.ndarray:
    """``cv2.INTER_AREA``, but in integers for uint8, so that no axis or direction is favoured."""
    if image.dtype != np.uint8:
        return cv2.resize(image, (width, height), interpolation=cv2.INTER_AREA)
    area = image.shape[0] * image.shape[1]
    columns = cv2.transpose(_area_sums(image, height, np.int32))
    sums = _area_sums(columns, width, np.int32 if 256 * area < 2**31 else np.int64)
    means = cv2.transpose(((sums + area // 2) // area).astype(np.uint8))
    return means.reshape(height, width, *image.shape[2:])


@TRANSFORMS.register_module()
class ExactResize(BaseTransform):
    """Scales image and boxes. Unlike ``Resize``, it commutes exactly with a rotation by 90°.

    Args:
        factor: The scale of every image.
        longest_side: In place of ``factor``, the length that each image's longer side gets.
        antialias: Whether an image that shrinks is averaged over the area of each new pixel.
            Otherwise it is sampled bilinearly, which skips pixels below a scale of 0.5.
    """

    def __init__(
        self, factor: float | None = None, longest_side: int | None = None, antialias: bool = False
    ) -> None:
        if (factor is None) == (longest_side is None):
            raise ValueError("ExactResize takes either factor or longest_side")
        if factor is not None and not 0 < factor <= 16:
            raise ValueError(f"factor must be above 0 and at most 16, not {factor}")
        if longest_side is not None and not longest_side >= 1:
            raise ValueError(f"longest_side must be at least 1, not {longest_side}")
        self.factor, self.longest_side, self.antialias = factor, longest_side, antialias

    def transform(self, results: dict) -> dict:
        old = results["img"].shape[1::-1]
        factor = self.factor or self.longest_side / max(old)
        new = [max(round(side * factor), 1) for side in old]
        if self.antialias and factor < 1:
            results["img"] = _shrink_by_area(results["img"], *new)
        else:
            results["img"] = cv2.resize(results["img"], new, interpolation=cv2.INTER_LINEAR_EXACT)
        results["img_shape"] = new[1], new[0]
        results["scale_factor"] = new[0] / old[0], new[1] / old[1]
        if "gt_bboxes" in results:
            results["gt_bboxes"].rescale_(results["scale_factor"])
        return results


@TRANSFORMS.register_module()
class TurnImage(BaseTransform):
    """Rotates a test image clockwise, on a grey canvas that holds all of it.

    It follows any resize. Boxes are in the original's pixels, as in every test pipeline.
    """

    def __init__(self, degrees: float) -> None:
        self.angle = math.radians(degrees)

    def transform(self, results: dict) -> dict:
        boxes = results.get("gt_bboxes")
        if boxes is None or boxes.box_dim == 4:
            raise ValueError("a rotation needs oriented boxes, loaded in the test pipeline")
        size = np.array(results["img"].shape[1::-1])
        canvas = np.ceil(np.abs(similarity(size, size, self.angle)[:2, :2]) @ size).astype(int)
        matrix = similarity(size / 2, canvas / 2, self.angle)
        warp(results, matrix, (int(canvas[0]), int(canvas[1])), cv2.INTER_CUBIC)
        # The boxes rotate at the resized scale too, which may differ slightly between the axes.
        scale = np.array(results.get("scale_factor", (1, 1)), float)
        boxes.rescale_(tuple(scale))
        boxes.rotate_(tuple(size / 2), math.degrees(self.angle))
        boxes.translate_(tuple((canvas - size) / 2))
        boxes.rescale_(tuple(1 / scale))
        results["ori_shape"] = tuple((canvas / scale).round().astype(int).tolist())[::-1]
        return results
