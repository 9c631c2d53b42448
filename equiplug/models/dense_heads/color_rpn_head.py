"""The region proposal head of Lieuw A Soe's thesis."""

from typing import Any

from mmdet.models import RPNHead
from mmengine.registry import MODELS
from mmengine.structures import InstanceData
from torch import nn

from ...nn import CEConv2d
from ..features import Consumer, Features, Kind, require_equal
from ..layers.reductions import group_reduction


@MODELS.register_module()
class ColorRPNHead(RPNHead, Consumer):
    """MMDetection's ``RPNHead`` with each 3x3 convolution a CEConv, on (N, C, G, H, W) maps.

    Its ``test_cfg`` may have a ``score_thr``, which drops anchors of lower objectness before NMS.
    The number of proposals then follows the number of objects.

    Args:
        rotations: The size of G. With 1 it is the stock head, on (N, C, H, W) maps.
        pooling: Drops G before the predictions. ``"coset_max"`` and ``"coset_avg"`` make the
            proposals invariant to a roll of G; ``"conv"`` lets them depend on the hue.
    """

    def __init__(
        self, in_channels: int, rotations: int = 3, pooling: str = "coset_max", **kwargs: Any
    ) -> None:
        self.rotations, self.pooling = rotations, pooling
        # The stock defaults lack the prefix that finds them under another scope.
        kwargs.setdefault("loss_cls", dict(type="mmdet.CrossEntropyLoss", use_sigmoid=True))
        kwargs.setdefault("loss_bbox", dict(type="mmdet.SmoothL1Loss", beta=1 / 9))
        kwargs.setdefault("bbox_coder", dict(type="mmdet.DeltaXYWHBBoxCoder"))
        super().__init__(in_channels, **kwargs)

    def _init_layers(self) -> None:
        super()._init_layers()
        n, width = self.rotations, self.feat_channels
        if n == 1:
            return
        layers: list[nn.Module] = []
        for inputs in [self.in_channels] + [width] * (self.num_convs - 1):
            layers += [CEConv2d(n, n, inputs, width, 3, separable=False, padding=1), nn.ReLU()]
        self.rpn_conv = nn.Sequential(*layers, group_reduction(self.pooling, width, n))

    def _bbox_post_process(self, results: InstanceData, cfg: Any, **kwargs: Any) -> InstanceData:
        confident = results.scores > cfg.get("score_thr", -1)
        return super()._bbox_post_process(results[confident], cfg, **kwargs)

    def accept(self, features: Features) -> Features:
        features.require(self, Kind.GROUP if self.rotations > 1 else Kind.SCALARS)
        require_equal(self, "rotations", self.rotations, features.components)
        for channels in features.channels:
            require_equal(self, "in_channels", self.in_channels, channels)
        strides = tuple(stride for stride, _ in self.prior_generator.strides)
        if features.strides:  # a stock part declares none
            require_equal(self, "anchor_generator.strides", strides, features.strides)
        return Features()
