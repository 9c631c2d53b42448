"""Lets MMDetection's inference functions give colour arrays to a grey detector."""

from typing import Any

import cv2
import torch
from mmdet.models import DetDataPreprocessor
from mmengine.registry import MODELS


@MODELS.register_module()
class GreyArrayPreprocessor(DetDataPreprocessor):
    """If ``mean`` has one value, makes grey the BGR arrays that ``color_type`` never applied to."""

    def forward(self, data: dict, training: bool = False) -> Any:
        for index, sample in enumerate(data.get("data_samples") or ()):
            image, is_array = data["inputs"][index], sample.get("img_path", "") is None
            if is_array and len(image) == 3 and len(getattr(self, "mean", ())) == 1:
                grey = cv2.cvtColor(image.permute(1, 2, 0).cpu().numpy(), cv2.COLOR_BGR2GRAY)
                data["inputs"][index] = torch.from_numpy(grey)[None]
        return super().forward(data, training)
