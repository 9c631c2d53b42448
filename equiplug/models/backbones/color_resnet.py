"""A ResNet lifted to the hue group, with any plain ResNet's weights."""

from collections.abc import Sequence
from typing import Any

from mmengine.registry import MODELS

from ...nn.plain import use_winograd
from ..features import Backbone, Kind
from ..layers.slices import mix_slices
from .color_backbone import BackboneHueShifts
from .lifted_resnet import LiftedResNet

_IMAGENET = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


@MODELS.register_module()
class ColorResNet(LiftedResNet, Backbone):
    """MMDetection's ``ResNet`` on every hue shift of the image, with its arguments and weights.

    It takes RGB pixels from 0 to 255. Slice g is the plain network on the image shifted by -g,
    so a hue shift rolls G, and the pooled outputs are invariant.

    Args:
        rotations: The size of G. With 1 it is the plain network, which tells hues apart.
        pool_after: The stage (0 is the stem) after which G is pooled away. Later stages cost
            what the plain ones do, and every output is (N, C, H, W). With ``None`` every
            output is (N, C, G, H, W).
        pooling: ``"coset_max"`` or ``"coset_avg"``.
        mix: Whether the stages that have G use CEConv, which lets slices read one another.
        mean: Per-channel mean that the weights expect, subtracted after each hue shift. By
            default the backbone takes it over from the detector's data preprocessor, and where
            that has none it is ImageNet's, in RGB order.
        std: Per-channel std that the weights expect, with the same default.
    """

    def __init__(
        self,
        depth: int,
        rotations: int = 3,
        pool_after: int | None = 4,
        pooling: str = "coset_max",
        mix: bool = False,
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        **kwargs: Any,
    ) -> None:
        if pool_after not in (None, *range(5)):
            raise ValueError(f"pool_after must be None or a stage from 0 to 4, not {pool_after!r}")
        if kwargs.get("in_channels", 3) != 3:
            raise ValueError("ColorResNet takes RGB, so in_channels must be 3")
        super().__init__(depth, **kwargs)
        self.hue_shifts = BackboneHueShifts(rotations, pooling or "", mean, std, _IMAGENET)
        self.hue_shifts.channels_last = not self.dcn
        if mix and self.dcn:
            raise ValueError("mix=True makes channels-last features, which dcn cannot read")
        if mix:
            for name in self.res_layers[:pool_after]:
                mix_slices(getattr(self, name), rotations)
            self._freeze_stages()
        use_winograd(self)

        if pool_after is None:
            self.hue_shifts.pooling = None
            self.hue_shifts.attach(self)
            self.produces = self.features(Kind.GROUP, rotations)
        else:
            self.hue_shifts.attach(self, ["maxpool", *self.res_layers[:pool_after]][-1])
            self.produces = self.features(Kind.SCALARS, 1)

    def check_preprocessor(self, preprocessor: Any) -> None:
        self.hue_shifts.check_preprocessor(preprocessor)
        is_bgr = not getattr(preprocessor, "_channel_conversion", True)
        if not self.hue_shifts.knows_normalisation and (is_bgr or self.style == "caffe"):
            raise ValueError(
                f"{type(self).__name__} has no mean and std, and ImageNet's do not suit "
                f"{'BGR pixels' if is_bgr else 'caffe-style weights'}. Remove mean=None and "
                "std=None from data_preprocessor, so that the base config's values carry over, "
                "or give the backbone the mean and std that its weights expect"
            )
