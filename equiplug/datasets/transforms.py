"""Pipeline steps."""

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
