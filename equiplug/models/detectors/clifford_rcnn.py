"""The two-stage oriented detector."""

from collections.abc import Sequence
from typing import Any

from mmdet.models import TwoStageDetector
from mmengine.registry import MODELS
from torch import Tensor

from ..dense_heads import CliffordRPNHead
from ..postprocessing import check_keys, check_test_cfg


class Pyramid(tuple):
    """Feature maps that remember the images that they came from."""

    images: Tensor

    def __new__(cls, maps: Sequence[Tensor], images: Tensor) -> "Pyramid":
        pyramid = super().__new__(cls, maps)
        pyramid.images = images
        return pyramid


@MODELS.register_module()
class CliffordRCNN(TwoStageDetector):
    """MMDetection's two-stage detector, with its arguments, and two additions.

    Its RoI head may read the pixels too. And in a batch of mixed sizes it predicts on each image
    alone, because padding on two sides would break the symmetry.
    """

    def __init__(self, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        check_keys(self.train_cfg, "model.train_cfg", "rpn", "rpn_proposal", "rcnn")
        check_keys(self.test_cfg, "model.test_cfg", "rpn", "rcnn")
        if self.train_cfg and isinstance(self.rpn_head, CliffordRPNHead):
            check_test_cfg(self.train_cfg.get("rpn_proposal"), "train_cfg.rpn_proposal")
        if getattr(self.rpn_head, "heading", False) != getattr(self.roi_head, "heading", False):
            raise ValueError("rpn_head and roi_head must agree on heading, or the front is lost")

    def extract_feat(self, batch_inputs: Tensor) -> Pyramid:
        return Pyramid(super().extract_feat(batch_inputs), batch_inputs)

    def predict(self, batch_inputs: Tensor, batch_data_samples: list, rescale: bool = True) -> list:
        if len({tuple(sample.pad_shape) for sample in batch_data_samples}) == 1:
            return super().predict(batch_inputs, batch_data_samples, rescale)
        for image, sample in zip(batch_inputs, batch_data_samples, strict=True):
            height, width = sample.pad_shape
            sample.set_metainfo(dict(batch_input_shape=(height, width)))
            super().predict(image[None, :, :height, :width], [sample], rescale)
        return batch_data_samples
