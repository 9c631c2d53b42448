"""Pipeline steps that change the colours of an image."""

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.registry import TRANSFORMS


@TRANSFORMS.register_module()
class ShiftHue(BaseTransform):
    """Adds ``degrees``, and uniform noise of up to ``jitter``, to a uint8 BGR image's HSV hue."""

    def __init__(self, degrees: float = 0, jitter: float = 0) -> None:
        self.degrees, self.jitter = degrees, jitter

    def transform(self, results: dict) -> dict:
        image = results["img"]
        if image.ndim != 3 or image.shape[2] != 3:
            raise ValueError(f"a hue shift needs a colour image, not one of shape {image.shape}")
        # In float32: OpenCV's uint8 hue has steps of two degrees.
        hsv = cv2.cvtColor(image.astype(np.float32), cv2.COLOR_BGR2HSV)
        shift = self.degrees + np.random.uniform(-self.jitter, self.jitter)
        hsv[..., 0] = (hsv[..., 0] + shift) % 360
        results["img"] = cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR).round().astype(image.dtype)
        return results


@TRANSFORMS.register_module()
class RandomLevels(BaseTransform):
    """Changes a uint8 image's contrast and brightness, and inverts it with probability ``invert``.

    In thermal images a vehicle is as often darker than the ground as brighter.
    """

    def __init__(self, contrast: float = 1.5, brightness: float = 30, invert: float = 0) -> None:
        self.contrast, self.brightness, self.invert = contrast, brightness, invert

    def transform(self, results: dict) -> dict:
        gain = self.contrast ** np.random.uniform(-1, 1) * (
            -1 if np.random.rand() < self.invert else 1
        )
        levels = (
            (np.arange(256) - 127.5) * gain + 127.5 + np.random.uniform(-1, 1) * self.brightness
        )
        results["img"] = cv2.LUT(results["img"], levels.round().clip(0, 255).astype(np.uint8))
        return results
