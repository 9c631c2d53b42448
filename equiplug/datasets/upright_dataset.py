"""Upright boxes from labels in any supported format, for MMDetection's detectors."""

from typing import Any

import numpy as np
from mmengine.registry import DATASETS

from .folder_dataset import FolderDataset
from .formats.labels import LabelledImage


@DATASETS.register_module()
class UprightDataset(FolderDataset):
    """Gives x1, y1, x2, y2 around each object, with the arguments of ``FolderDataset``.

    ``CocoFileMetric`` scores it without an ``ann_file``.
    """

    def boxes(self, image: LabelledImage) -> np.ndarray:
        return image.upright_boxes()

    def prepare_data(self, idx: int) -> Any:
        packed = super().prepare_data(idx)
        if isinstance(packed, dict) and hasattr(packed.get("data_samples"), "set_metainfo"):
            # COCO's metric looks for the labels here, in the pixels of the original image.
            instances = self.get_data_info(idx)["instances"]
            packed["data_samples"].set_metainfo(dict(instances=instances))
        return packed
