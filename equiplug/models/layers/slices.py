"""Runs stock networks on a group axis, by putting its slices in the batch.

A network that treats every slice alike commutes with a roll of G, and its batch norms share
their statistics over G as they must. So stock code, options and weights serve unchanged.
"""

from typing import Any

import torch.nn.functional as F
from torch import Tensor, nn

from ...nn import CEConv2d
from ...ops.layout import from_batch, to_batch


class MixingConv(CEConv2d):
    """A hidden CEConv on slices that lie in the batch.

    A plain convolution's weight loads at group offset 0, where it acts on each slice alone.
    """

    def forward(self, x: Tensor) -> Tensor:
        return to_batch(super().forward(from_batch(x, self.in_rotations)))

    def _load_from_state_dict(self, state_dict: dict, prefix: str, *args: Any) -> None:
        weight = state_dict.get(f"{prefix}weight")
        if weight is not None and weight.dim() == 4:
            offsets = (0, 0, 0, 0, 0, self.in_rotations - 1)
            state_dict[f"{prefix}weight"] = F.pad(weight.unsqueeze(2), offsets)
        super()._load_from_state_dict(state_dict, prefix, *args)


def mix_slices(module: nn.Module, rotations: int) -> None:
    """Replaces each dense convolution inside ``module`` by a :class:`MixingConv`."""
    for name, child in module.named_children():
        conv: Any = child
        if type(child) is nn.Conv2d and conv.groups == 1:
            shape = conv.in_channels, conv.out_channels, conv.kernel_size
            geometry = conv.stride, conv.padding, conv.dilation
            mixing = MixingConv(
                rotations, rotations, *shape, False, *geometry, conv.bias is not None
            )
            setattr(module, name, mixing)
        else:
            mix_slices(child, rotations)
