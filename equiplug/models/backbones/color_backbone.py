"""Any registered backbone, lifted to the hue group."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from mmcv.ops import DeformConv2d
from mmengine.registry import MODELS
from torch import nn

from ...nn import HueShifts
from ..features import Backbone, Features, normalisation


class BackboneHueShifts(HueShifts, Backbone):
    """What a backbone holds as ``hue_shifts``. It answers for the backbone in the checks."""

    produces = Features()

    def __init__(
        self,
        rotations: int,
        pooling: str | None,
        mean: Sequence[float] | None,
        std: Sequence[float] | None,
        default: tuple[Sequence[float], Sequence[float]] = ((0, 0, 0), (1, 1, 1)),
    ) -> None:
        self.knows_normalisation = mean is not None or std is not None
        mean, std = default[0] if mean is None else mean, default[1] if std is None else std
        super().__init__(rotations, pooling, mean, std)

    def attach(self, network: nn.Module, pool_after: str | None = None) -> None:
        super().attach(network, pool_after)
        for module in network.modules():
            if isinstance(module, DeformConv2d):  # Its step has to divide the larger batch.
                module.im2col_step *= self.rotations

    def check_preprocessor(self, preprocessor: Any) -> None:
        """Takes over the preprocessor's normalisation, which has to follow the hue shifts."""
        found = normalisation(preprocessor)
        if not any(found.get("mean", ())) and set(found.get("std", [1])) == {1}:
            return
        mean, std = (tuple((found[name] * 3)[:3]) for name in ("mean", "std"))
        if self.knows_normalisation and not np.allclose(mean + std, self.mean + self.std):
            raise ValueError(
                f"data_preprocessor has mean={mean} and std={std}, but the backbone has "
                f"mean={self.mean} and std={self.std}: state them in one place"
            )
        self.mean, self.std, self.knows_normalisation = mean, std, True
        # The padding becomes grey, since only grey is the same after every hue shift.
        preprocessor.pad_value = round(np.mean(mean) + preprocessor.pad_value * np.mean(std))
        preprocessor.mean.zero_()
        preprocessor.std.fill_(1)


@MODELS.register_module()
class ColorBackbone:
    """Builds ``backbone``, and has it run on every hue shift of the image and pool over them.

    What it returns is that backbone, so weights, ``init_cfg`` and frozen stages work as they did,
    and a stock detector's checkpoint loads unchanged.

    Args:
        backbone: The config of a backbone that takes three channels.
        rotations: The number of hue shifts.
        pool_after: The module after which they are pooled, such as ``"stage1"``. By default they
            are pooled at the outputs.
        pooling: ``"coset_max"`` or ``"coset_avg"``.
        mean: Per-channel mean that the weights expect. By default the backbone takes it over from
            the detector's data preprocessor.
        std: Per-channel std that the weights expect, with the same default.
        settings: More of ``backbone``'s settings, such as those that a base config leaves here.
    """

    def __new__(
        cls,
        backbone: dict,
        rotations: int = 3,
        pool_after: str | None = None,
        pooling: str = "coset_max",
        mean: Sequence[float] | None = None,
        std: Sequence[float] | None = None,
        **settings: Any,
    ) -> Any:
        if not isinstance(backbone, dict) or "type" not in backbone:
            raise ValueError(f"backbone must be like dict(type='CSPNeXt'), not {backbone!r}")
        network = MODELS.build({**settings, **backbone})
        if isinstance(network, Backbone) or hasattr(network, "hue_shifts"):
            raise ValueError(
                f"ColorBackbone takes a stock backbone, and {backbone['type']} has a symmetry "
                "already. For colour and rotation together, use equiplug.ColorPreprocessor"
            )
        network.hue_shifts = BackboneHueShifts(rotations, pooling or "", mean, std)
        network.hue_shifts.attach(network, pool_after)
        return network
