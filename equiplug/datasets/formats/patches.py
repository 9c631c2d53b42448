"""Small images of one size, each with a class and perhaps an angle: one ``.npz`` for each split."""

import math
import zipfile
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

FORMAT = 1


class Patches(NamedTuple):
    images: np.ndarray  # (n, height, width, 1 or 3) uint8, RGB
    labels: np.ndarray
    angles: np.ndarray  # radians, clockwise on screen; NaN where unknown
    classes: tuple[str, ...]
    #: The period of the angles. It is pi where labels give only an axis.
    period: float = 2 * math.pi

    def save(self, path: Path) -> None:
        np.savez_compressed(path, format=FORMAT, **self._asdict())

    @classmethod
    def load(cls, path: Path) -> "Patches":
        try:
            with np.load(path) as file:
                if file["format"] > FORMAT:
                    raise ValueError(f"it has format {file['format']}, from a later equiplug")
                images, labels, angles, classes, period = (file[name] for name in cls._fields)
        except (ValueError, KeyError, EOFError, TypeError, zipfile.BadZipFile) as error:
            raise ValueError(f"{path} is not a set of patches: {error}") from error
        if images.ndim != 4 or images.dtype != np.uint8:
            raise ValueError(f"{path}: images must be uint8 (n, height, width, channels)")
        if not labels.shape == angles.shape == images.shape[:1]:
            raise ValueError(f"{path}: labels and angles must have one entry for each image")
        return cls(images, labels, angles, tuple(classes.tolist()), float(period))


def rotate_patch(image: np.ndarray, angle: float, size: int) -> np.ndarray:
    """The middle ``size`` x ``size`` of a uint8 (H, W, C) image after a clockwise rotation."""
    height, width, channels = image.shape
    picture = Image.fromarray(image[..., 0] if channels == 1 else image)
    cos, sin, half = math.cos(angle), math.sin(angle), size / 2
    matrix = (cos, sin, width / 2 - half * (cos + sin), -sin, cos, height / 2 - half * (cos - sin))
    patch = picture.transform(
        (size, size), Image.Transform.AFFINE, matrix, Image.Resampling.BICUBIC
    )
    return np.array(patch).reshape(size, size, channels)
