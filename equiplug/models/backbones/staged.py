"""The base class of the light rotation-equivariant backbones."""

from abc import abstractmethod
from collections.abc import Sequence

from mmengine.model import BaseModule
from torch import Tensor, nn

from ..features import Features, Kind, RotationBackbone


class StagedNet(BaseModule, RotationBackbone):
    """Each stage is a strided layer and residual ones. Stages after the first halve the size."""

    first_stride: int

    def __init__(
        self,
        in_channels: int,
        widths: Sequence[int],
        depths: Sequence[int],
        out_indices: Sequence[int],
        kind: Kind,
        components: int,
        init_cfg: dict | None,
    ) -> None:
        super().__init__(init_cfg)
        if len(depths) != len(widths):
            raise ValueError(f"depths {depths} must have one entry for each of widths {widths}")
        self.out_indices = [i for i in range(len(widths)) if i in out_indices]
        if not out_indices or self.out_indices != list(out_indices):
            raise ValueError(
                f"out_indices must rise within 0..{len(widths) - 1}, not {out_indices}"
            )
        self.stages = nn.ModuleList()
        for index in range(self.out_indices[-1] + 1):
            width = widths[index]
            entry = self.entry(widths[index - 1] if index else in_channels, width, first=not index)
            rest = (self.residual(width) for _ in range(depths[index]))
            self.stages.append(nn.Sequential(entry, *rest))
        channels = tuple(widths[i] for i in out_indices)
        strides = tuple(self.first_stride << i for i in out_indices)
        self.produces = Features(kind, components, channels, strides)

    @abstractmethod
    def entry(self, in_channels: int, width: int, first: bool) -> nn.Module:
        """The strided layer. Its kernel is even, so its windows are centred on an even image."""

    @abstractmethod
    def residual(self, width: int) -> nn.Module: ...

    def forward(self, x: Tensor) -> tuple[Tensor, ...]:
        maps = []
        for stage in self.stages:
            x = stage(x)
            maps.append(x)
        return tuple(maps[index] for index in self.out_indices)
