"""What the ResNets that run on every slice of a group share."""

import itertools
import operator

from mmdet.models import ResNet

from ..features import Features, Kind
from ..pretrained import load_resnet


class LiftedResNet(ResNet):
    """Declares its outputs, and refuses a checkpoint that does not fill every weight."""

    is_init: bool

    def features(self, kind: Kind, components: int) -> Features:
        stages = [i for i in range(self.num_stages) if i in self.out_indices]
        strides = list(itertools.accumulate(self.strides, operator.mul))
        channels = tuple(self.feat_dim >> (self.num_stages - 1 - i) for i in stages)
        return Features(kind, components, channels, tuple(4 * strides[i] for i in stages))

    def init_weights(self) -> None:
        settings = self.init_cfg if isinstance(self.init_cfg, list) else [self.init_cfg or {}]
        pretrained = [cfg for cfg in settings if cfg.get("type") == "Pretrained"]
        if pretrained and len(settings) > 1:
            raise ValueError("init_cfg's checkpoint fills every weight: remove its other entries")
        if pretrained and not self.is_init:
            load_resnet(self, **{k: v for k, v in pretrained[0].items() if k != "type"})
            self.is_init = True
        else:
            super().init_weights()
