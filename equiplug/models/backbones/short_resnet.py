"""The front of a ResNet-18, to read each box's pixels."""

from collections.abc import Sequence
from typing import Any

from mmdet.models import ResNet
from mmengine.registry import MODELS


@MODELS.register_module()
class ShortResNet(ResNet):
    """A ResNet-18 with the first ``blocks`` of its first stages. It puts out the last one's map.

    It takes ``ResNet``'s other arguments and its weights. With ``in_channels=1`` the colour filters
    of a checkpoint are summed, which gives the same response to a grey image for less work.
    """

    def __init__(self, blocks: Sequence[int], in_channels: int = 3, **kwargs: Any) -> None:
        count = len(blocks)
        if not 1 <= count <= 4 or not set(blocks) <= {1, 2}:
            raise ValueError(f"blocks must be 1 or 2 for each of up to four stages, not {blocks}")
        stages = dict(strides=(1, 2, 2, 2)[:count], dilations=(1,) * count)
        super().__init__(
            18, in_channels, num_stages=count, out_indices=(count - 1,), **stages, **kwargs
        )
        self.in_channels = in_channels
        for name, kept in zip(self.res_layers, blocks, strict=True):
            del getattr(self, name)[kept:]

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *args: Any) -> None:
        key = f"{prefix}conv1.weight"
        if self.in_channels == 1 and key in state_dict:
            state_dict[key] = state_dict[key].sum(dim=1, keepdim=True)
        super()._load_from_state_dict(state_dict, prefix, *args)
