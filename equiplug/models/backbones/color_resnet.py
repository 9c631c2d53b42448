"""A ResNet lifted to the hue group, with any plain ResNet's weights."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from mmengine.registry import MODELS
from torch import Tensor

from ...nn import turn_hue
from ...nn.plain import use_winograd
from ...ops.checks import check_int, check_tensor
from ..features import Backbone, Kind, normalisation
from ..layers.reductions import COSET_POOLS
from ..layers.slices import from_batch, mix_slices, to_batch
from .lifted_resnet import LiftedResNet

_IMAGENET = dict(mean=(123.675, 116.28, 103.53), std=(58.395, 57.12, 57.375))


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
        check_int(rotations, "rotations")
        if pool_after not in (None, *range(5)):
            raise ValueError(f"pool_after must be None or a stage from 0 to 4, not {pool_after!r}")
        if pooling not in COSET_POOLS:
            raise ValueError(f"pooling must be {' or '.join(COSET_POOLS)}, not {pooling!r}")
        is_stated = mean is not None or std is not None
        mean = _IMAGENET["mean"] if mean is None else mean
        std = _IMAGENET["std"] if std is None else std
        if len(mean) != 3 or len(std) != 3 or kwargs.get("in_channels", 3) != 3:
            raise ValueError("ColorResNet takes RGB: mean, std and in_channels must be for three")
        super().__init__(depth, **kwargs)
        self.rotations, self.pool_after = rotations, pool_after
        self.mean, self.std = tuple(mean), tuple(std)
        self._knows_normalisation = is_stated
        self.pool = COSET_POOLS[pooling]()
        if mix:
            for name in self.res_layers[:pool_after]:
                mix_slices(getattr(self, name), rotations)
            self._freeze_stages()
        use_winograd(self)

        kind = (Kind.GROUP, rotations) if pool_after is None else (Kind.SCALARS, 1)
        self.produces = self.features(*kind)

    def check_preprocessor(self, preprocessor: Any) -> None:
        """Takes over the preprocessor's normalisation, which has to follow the hue shifts."""
        found = normalisation(preprocessor)
        if any(found.get("mean", ())) or set(found.get("std", [1])) != {1}:
            mean, std = (tuple((found[name] * 3)[:3]) for name in ("mean", "std"))
            if self._knows_normalisation and not np.allclose(mean + std, self.mean + self.std):
                raise ValueError(
                    f"data_preprocessor has mean={mean} and std={std}, but {type(self).__name__} "
                    f"has mean={self.mean} and std={self.std}: state them in one place"
                )
            self.mean, self.std, self._knows_normalisation = mean, std, True
            # The padding becomes grey, since only grey is the same after every hue shift.
            preprocessor.pad_value = round(np.mean(mean) + preprocessor.pad_value * np.mean(std))
            preprocessor.mean.zero_()
            preprocessor.std.fill_(1)
        is_bgr = not getattr(preprocessor, "_channel_conversion", True)
        if not self._knows_normalisation and (is_bgr or self.style == "caffe"):
            raise ValueError(
                f"{type(self).__name__} has no mean and std, and ImageNet's do not suit "
                f"{'BGR pixels' if is_bgr else 'caffe-style weights'}. Remove mean=None and "
                "std=None from data_preprocessor, so that the base config's values carry over, "
                "or give the backbone the mean and std that its weights expect"
            )

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        check_tensor(images, "images", "N", 3, "H", "W")
        n = self.rotations
        x = to_batch(torch.stack([turn_hue(images, -g, n) for g in range(n)], dim=2))
        x = (x - x.new_tensor(self.mean).view(3, 1, 1)) / x.new_tensor(self.std).view(3, 1, 1)
        x = self.maxpool(self.stem(x) if self.deep_stem else self.relu(self.norm1(self.conv1(x))))
        outs, grouped = [], True
        for index, name in enumerate(self.res_layers):
            if index == self.pool_after:
                x, grouped = self.pool(from_batch(x, n)), False
            x = getattr(self, name)(x)
            if index in self.out_indices:
                outs.append(self._output(x, grouped))
        return tuple(outs)

    def _output(self, x: Tensor, grouped: bool) -> Tensor:
        if self.pool_after is None:
            return from_batch(x, self.rotations)
        return (self.pool(from_batch(x, self.rotations)) if grouped else x).contiguous()
