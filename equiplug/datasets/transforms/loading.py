"""Pipeline steps that load images with our reader."""

import hashlib
import os
import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform, Compose, LoadImageFromFile
from mmengine.fileio import get_local_path
from mmengine.registry import TRANSFORMS

from ...errors import InputError
from ..formats.images import read_image

#: For each ``color_type`` that means "as shown, in 8 bits", whether it is grey.
_IS_GREY = {"color": False, "grayscale": True}
#: The cache leaves this much of the disk free, for checkpoints.
_SPARE_BYTES = 4 << 30


class ReadImage(LoadImageFromFile):
    """``LoadImageFromFile`` with its arguments, on :func:`read_image`."""

    def transform(self, results: dict) -> dict | None:
        with get_local_path(results["img_path"], backend_args=self.backend_args) as path:
            try:
                pixels = read_image(Path(path), _IS_GREY[self.color_type])
            except InputError:
                if self.ignore_empty:
                    return None
                raise
        results["img"] = pixels.astype(np.float32) if self.to_float32 else pixels
        results["img_shape"] = results["ori_shape"] = pixels.shape[:2]
        return results


@TRANSFORMS.register_module()
class LoadResized(BaseTransform):
    """Loads and resizes a large image once, and from then on maps it from a file in ``cache``.

    A window then reads only the pixels that it shows. This step follows ``LoadAnnotations``.

    Args:
        load: The step that loads an image.
        resize: The step that resizes it.
    """

    def __init__(self, load: dict, resize: dict, cache: str) -> None:
        self.steps, self.cache = Compose(with_image_reader([load, resize])), Path(cache)
        self._settings = repr((load, resize))

    def transform(self, results: dict) -> dict:
        path = Path(results["img_path"])
        key = repr((self._settings, str(path), path.stat().st_mtime_ns))
        file = self.cache / f"{hashlib.sha256(key.encode()).hexdigest()}.npy"
        if file.is_file():
            pixels = np.load(file, mmap_mode="r")
        else:
            pixels = self.steps(dict(img_path=str(path)))["img"]
            self._save(file, pixels)
        results["ori_shape"] = height, width = results["height"], results["width"]
        results["scale_factor"] = pixels.shape[1] / width, pixels.shape[0] / height
        results["gt_bboxes"].rescale_(results["scale_factor"])
        return results | dict(img=pixels, img_shape=pixels.shape[:2])

    def _save(self, file: Path, pixels: np.ndarray) -> None:
        self.cache.mkdir(parents=True, exist_ok=True)
        if shutil.disk_usage(self.cache).free > pixels.nbytes + _SPARE_BYTES:
            partial = file.with_suffix(f".{os.getpid()}.npy")  # Other workers may write it too.
            np.save(partial, pixels)
            partial.replace(file)


def with_image_reader(pipeline: Sequence[Any]) -> list:
    """The steps, with ``ReadImage`` in place of ``LoadImageFromFile``.

    Configs keep the stock name, which MMDetection's own tools look for. A step that asks for the
    raw samples, as with ``color_type="unchanged"``, stays as it is.
    """
    return [dict(step, type=ReadImage) if _is_stock_loader(step) else step for step in pipeline]


def _is_stock_loader(step: Any) -> bool:
    if not isinstance(step, dict):
        return False
    name = getattr(step.get("type"), "__name__", str(step.get("type"))).rpartition(".")[2]
    is_raw = step.get("imdecode_backend") == "tifffile"
    return (
        name == "LoadImageFromFile" and step.get("color_type", "color") in _IS_GREY and not is_raw
    )
