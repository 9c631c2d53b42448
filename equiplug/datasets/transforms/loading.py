"""Puts our image reader into pipelines that name MMCV's."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from mmcv.transforms import LoadImageFromFile
from mmengine.fileio import get_local_path

from ...errors import InputError
from ..formats.images import read_image

#: For each ``color_type`` that means "as shown, in 8 bits", whether it is grey.
_IS_GREY = {"color": False, "grayscale": True}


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
