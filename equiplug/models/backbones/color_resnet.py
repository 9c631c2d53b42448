"""A ResNet lifted to the hue group, with any plain ResNet's weights."""

from collections.abc import Sequence
from typing import Any

import torch
from mmengine.registry import MODELS
from torch import Tensor, nn

from ...nn import turn_hue
from ...nn.plain import use_winograd
from ...ops.checks import check_int, check_tensor
from ..features import Backbone, Kind, normalisation
from ..layers.reductions import COSET_POOLS
from ..layers.slices import from_batch, mix_slices, to_batch
from .lifted_resnet import LiftedResNet


@MODELS.register_module()
class ColorResNet(LiftedResNet, Backbone):
    """MMDetection's ``ResNet`` on every hue turn of the image, with its arguments and weights.

    It takes RGB pixels from 0 to 255. Slice g is the plain network on the image turned by -g,
    so a hue turn rolls G, and the pooled outputs are invariant.

    Args:
        rotations: The size of G.
        pool_after: The stage (0 is the stem) after which G is pooled away. Later stages cost
            what the plain ones do, and every output is (N, C, H, W). With ``None`` every
            output is (N, C, G, H, W).
        pooling: ``"coset_max"`` or ``"coset_avg"``.
        mix: Whether the stages that have G use CEConv, which lets slices read one another.
        mean: The normalisation that the weights expect, applied after each hue turn.
        std: Likewise.
    """

    def __init__(
        self,
        depth: int,
        rotations: int = 3,
        pool_after: int | None = 4,
        pooling: str = "coset_max",
        mix: bool = False,
        mean: Sequence[float] = (123.675, 116.28, 103.53),
        std: Sequence[float] = (58.395, 57.12, 57.375),
        **kwargs: Any,
    ) -> None:
        check_int(rotations, "rotations", minimum=2)
        if pool_after not in (None, *range(5)):
            raise ValueError(f"pool_after must be None or a stage from 0 to 4, not {pool_after!r}")
        if pooling not in COSET_POOLS:
            raise ValueError(f"pooling must be {' or '.join(COSET_POOLS)}, not {pooling!r}")
        if len(mean) != 3 or len(std) != 3 or kwargs.get("in_channels", 3) != 3:
            raise ValueError("ColorResNet takes RGB: mean, std and in_channels must be for three")
        super().__init__(depth, **kwargs)
        self.rotations, self.pool_after = rotations, pool_after
        self.mean, self.std = tuple(mean), tuple(std)
        self.pool = COSET_POOLS[pooling]()
        if mix:
            for name in self.res_layers[:pool_after]:
                mix_slices(getattr(self, name), rotations)
            self._freeze_stages()
        use_winograd(self)

        kind = (Kind.GROUP, rotations) if pool_after is None else (Kind.SCALARS, 1)
        self.produces = self.features(*kind)

    def check_preprocessor(self, preprocessor: nn.Module) -> None:
        for name, values in normalisation(preprocessor).items():
            if set(values) != {0 if name == "mean" else 1}:
                raise ValueError(
                    f"data_preprocessor has {name}={values}, but {type(self).__name__} needs raw "
                    "pixels: normalising before the hue turns breaks the hue symmetry, so it "
                    "normalises after them. Set data_preprocessor=dict(mean=None, std=None)"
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
