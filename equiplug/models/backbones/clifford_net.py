"""A backbone of steerable Clifford convolutions."""

from collections.abc import Sequence

from mmengine.model import BaseModule
from mmengine.registry import MODELS
from torch import Tensor, nn

from ..blocks import Residual, clifford_block
from ..features import Features, Kind, TurningBackbone


@MODELS.register_module()
class CliffordNet(BaseModule, TurningBackbone):
    """Images (N, C, H, W) to vector fields (N, C', 2, H', W'), one for each output stage.

    A quarter turn of the image turns every field's grid and vectors, at any image size.

    Args:
        in_channels: 3 for colour, 1 for grey or thermal images.
        widths: The channels of each stage. Stage i has stride ``2 ** (i + 1)``.
        depths: How many residual 3x3 layers follow the strided layer of each stage.
        out_indices: The stages to put out, in rising order.
    """

    def __init__(
        self,
        in_channels: int = 3,
        widths: Sequence[int] = (8, 16, 32, 48),
        depths: Sequence[int] = (0, 1, 2, 2),
        out_indices: Sequence[int] = (1, 2, 3),
        init_cfg: dict | None = None,
    ) -> None:
        super().__init__(init_cfg)
        if len(depths) != len(widths):
            raise ValueError(f"depths {depths} must have one entry for each of widths {widths}")
        self.out_indices = list(out_indices)
        if not out_indices or self.out_indices != [
            i for i in range(len(widths)) if i in out_indices
        ]:
            raise ValueError(
                f"out_indices must rise within 0..{len(widths) - 1}, not {out_indices}"
            )
        self.stages = nn.ModuleList()
        for index in range(self.out_indices[-1] + 1):
            width = widths[index]
            # Even kernels, because a stride of 2 centres them on an even image.
            if index:
                entry = clifford_block(widths[index - 1], width, 4, stride=2)
            else:
                entry = clifford_block(in_channels, width, 6, stride=2, in_frequency=0)
            rest = (Residual(clifford_block(width, width, 3)) for _ in range(depths[index]))
            self.stages.append(nn.Sequential(entry, *rest))
        channels = tuple(widths[i] for i in out_indices)
        self.produces = Features(
            Kind.VECTORS, 2, channels, tuple(2 ** (i + 1) for i in out_indices)
        )

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        fields = []
        for stage in self.stages:
            x = stage(x)
            fields.append(x)
        return tuple(fields[index] for index in self.out_indices)
