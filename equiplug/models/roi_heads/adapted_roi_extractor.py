"""RoI extraction from equivariant features."""

from collections.abc import Sequence
from typing import Any

from mmdet.models import SingleRoIExtractor
from mmengine.registry import MODELS
from torch import Tensor

from ..features import Consumer, Features, require_equal
from ..necks import FeatureAdapter


@MODELS.register_module()
class AdaptedRoIExtractor(SingleRoIExtractor, Consumer):
    """MMDetection's ``SingleRoIExtractor`` behind a :class:`FeatureAdapter` of this ``mode``.

    For detectors whose RPN still needs the group axis, so that the neck cannot drop it.
    """

    def __init__(self, mode: str, rotations: int = 3, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.adapter = FeatureAdapter(mode, self.out_channels, rotations)

    def accept(self, features: Features) -> Features:
        adapted, levels = self.adapter.accept(features), self.num_inputs
        for channels in adapted.channels[:levels]:
            require_equal(self, "out_channels", self.out_channels, channels)
        require_equal(
            self, "featmap_strides", tuple(self.featmap_strides), adapted.strides[:levels]
        )
        return Features()

    def forward(
        self, feats: Sequence[Tensor], rois: Tensor, roi_scale_factor: float | None = None
    ) -> Tensor:
        return super().forward(self.adapter(feats), rois, roi_scale_factor)
