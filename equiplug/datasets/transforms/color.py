"""Pipeline steps that change the colours of an image."""

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.registry import TRANSFORMS


def _in_colour(results: dict, step: object) -> np.ndarray:
    image = results["img"]
    if image.ndim != 3 or image.shape[2] != 3:
        raise ValueError(
            f"{type(step).__name__} needs a colour image, not one of shape {image.shape}"
        )
    return image


def _replace(results: dict, pixels: np.ndarray) -> dict:
    results["img"] = pixels.round().clip(0, 255).astype(results["img"].dtype)
    return results


@TRANSFORMS.register_module()
class ShiftHue(BaseTransform):
    """Adds ``degrees``, and uniform noise of up to ``jitter``, to a uint8 BGR image's HSV hue."""

    def __init__(self, degrees: float = 0, jitter: float = 0) -> None:
        self.degrees, self.jitter = degrees, jitter

    def transform(self, results: dict) -> dict:
        # In float32: OpenCV's uint8 hue has steps of two degrees.
        hsv = cv2.cvtColor(_in_colour(results, self).astype(np.float32), cv2.COLOR_BGR2HSV)
        shift = self.degrees + np.random.uniform(-self.jitter, self.jitter)
        hsv[..., 0] = (hsv[..., 0] + shift) % 360
        return _replace(results, cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR))


@TRANSFORMS.register_module()
class ChangeLight(BaseTransform):
    """Multiplies a uint8 BGR image's exposure, contrast and saturation by these factors.

    ``white_balance`` multiplies red over blue. Values past 0 or 255 are clipped, as in a camera.
    """

    def __init__(
        self,
        white_balance: float = 1,
        exposure: float = 1,
        contrast: float = 1,
        saturation: float = 1,
    ) -> None:
        self.white_balance, self.exposure = white_balance, exposure
        self.contrast, self.saturation = contrast, saturation

    def transform(self, results: dict) -> dict:
        pixels = results["img"].astype(np.float32)
        if (self.white_balance, self.saturation) != (1, 1):
            pixels = _in_colour(results, self) * self.white_balance ** np.array([-0.5, 0, 0.5])
            pixels += (1 - self.saturation) * (pixels.mean(axis=2, keepdims=True) - pixels)
        pixels += (1 - self.contrast) * (pixels.mean() - pixels)
        return _replace(results, self.exposure * pixels)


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


@TRANSFORMS.register_module()
class RandomColor(BaseTransform):
    """Makes a uint8 BGR image grey, or else shifts each of its hues by an angle of its own.

    A shift of all hues alike leaves a red apple as far from its leaves as it was. This also shows
    apples that are nearer to them, as unripe ones are.

    Args:
        grey: The probability of grey.
        warp: The probability that the hues move, by up to one and a half times ``degrees``.
    """

    def __init__(self, grey: float = 0.3, warp: float = 0.7, degrees: float = 60) -> None:
        self.grey, self.warp, self.degrees = grey, warp, degrees

    def transform(self, results: dict) -> dict:
        image = _in_colour(results, self)
        if np.random.rand() < self.grey:
            grey = cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)
            results["img"] = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
        elif np.random.rand() < self.warp:
            hues, waves = np.arange(256), np.array([[1], [2]])
            sizes, phases = np.random.uniform(-1, 1, (2, 2, 1))
            shifts = (sizes / waves * np.sin(np.pi * (waves * hues / 128 + phases))).sum(axis=0)
            table = (hues + shifts * self.degrees * 256 / 360).round() % 256
            hsv = cv2.cvtColor(image, cv2.COLOR_BGR2HSV_FULL)
            hsv[..., 0] = table.astype(np.uint8)[hsv[..., 0]]
            results["img"] = cv2.cvtColor(hsv, cv2.COLOR_HSV2BGR_FULL)
        return results
