"""Data preprocessors for grey detectors, and for those that ignore the light or the hue."""

from typing import Any

import cv2
import torch
from mmdet.models import DetDataPreprocessor
from mmengine.registry import MODELS
from torch import Tensor

from ..nn.canonical_color import MEAN, STD, standardise_hue, standardise_light


@MODELS.register_module()
class GreyArrayPreprocessor(DetDataPreprocessor):
    """If ``mean`` has one value, makes grey the BGR arrays that ``color_type`` never applied to."""

    def forward(self, data: dict, training: bool = False) -> Any:
        return super().forward(self._prepared(data, training), training)

    def _prepared(self, data: dict, training: bool) -> dict:
        for index, sample in enumerate(data.get("data_samples") or ()):
            image, is_array = data["inputs"][index], sample.get("img_path", "") is None
            if is_array and len(image) == 3 and len(getattr(self, "mean", ())) == 1:
                grey = cv2.cvtColor(image.permute(1, 2, 0).cpu().numpy(), cv2.COLOR_BGR2GRAY)
                data["inputs"][index] = torch.from_numpy(grey)[None]
        return data


@MODELS.register_module()
class ColorPreprocessor(GreyArrayPreprocessor):
    """``DetDataPreprocessor``, after it has brought each image to one light, one hue or both.

    That makes any detector invariant to them. The statistics are those of the image as the pipeline
    hands it over, so the pipeline should not pad it: ``pad_size_divisor`` pads afterwards.

    Args:
        light: Whether to undo any gain and offset of each channel.
        hue: Whether to undo any shift of the hue. After ``light`` that is exact for shifts by a
            third of the circle, and approximate between them.
    """

    def __init__(self, light: bool = True, hue: bool = False, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.light, self.hue = light, hue

    def standardise(self, images: Tensor, training: bool = False) -> Tensor:
        """Takes (N, C, H, W) pixels in the pipeline's channel order."""
        if self.light:
            images = standardise_light(images)
        if self.light and training:
            # A part of a large image is darker or flatter than the whole, which training must show.
            gain, offset = torch.rand(2, len(images), 1, 1, 1, device=images.device) * 2 - 1
            images = MEAN + (images - MEAN) * 1.5**gain + STD / 2 * offset
        return standardise_hue(images) if self.hue else images

    def _prepared(self, data: dict, training: bool) -> dict:
        images = self.cast_data(super()._prepared(data, training)["inputs"])
        parts = [self.standardise(image[None].float(), training)[0] for image in images]
        return {**data, "inputs": torch.stack(parts) if isinstance(images, Tensor) else parts}
