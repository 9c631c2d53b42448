"""What other libraries compute for the same layers: one dense convolution on expanded filters."""

import warnings
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

LAYOUTS = (torch.contiguous_format, torch.channels_last)


class ExpandedGroupConv(nn.Module):
    """CEConv as published, on (N, C x G, H, W). Evaluation expands the filters only once."""

    def __init__(self, weight: Tensor, padding: int, layout: torch.memory_format) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight.detach().clone())
        self.bias = nn.Parameter(weight.new_zeros(len(weight)))
        self.padding, self.layout = padding, layout
        self.expanded = self.expand().detach()

    def expand(self) -> Tensor:
        rolled = [self.weight.roll(g, dims=2) for g in range(self.weight.shape[2])]
        bank = torch.stack(rolled, dim=1).flatten(2, 3).flatten(0, 1)
        return bank.contiguous(memory_format=self.layout)

    def forward(self, x: Tensor) -> Tensor:
        bank = self.expand() if self.training else self.expanded
        return F.conv2d(x, bank, self.bias.repeat_interleave(self.weight.shape[2]), 1, self.padding)


class StackedOrientations(nn.Module):
    """16 turned copies of each filter and their maximum, on (N, 2 x C, H, W).

    It is spared turning its filters, finding the angle and making a vector.
    """

    def __init__(self, channels: int, out_channels: int, size: int, padding: int) -> None:
        super().__init__()
        self.conv = nn.Conv2d(2 * channels, 16 * out_channels, size, padding=padding, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        responses = self.conv(x)
        if responses.is_contiguous():
            stack, dim = responses.unflatten(1, (16, -1)), 1
        else:
            stack, dim = responses.permute(0, 2, 3, 1).unflatten(3, (16, -1)), 3
        # amax is the faster forward, max the faster backward.
        return stack.max(dim).values if self.training else stack.amax(dim)


class R2Conv(nn.Module):
    """e2cnn's convolution between regular fields, on (N, C x G, H, W).

    Evaluation runs the plain convolution that it exports, with the filters expanded once.
    """

    def __init__(
        self,
        channels: int,
        out_channels: int,
        size: int,
        padding: int,
        orientations: int,
        layout: torch.memory_format,
    ) -> None:
        from e2cnn import gspaces
        from e2cnn import nn as enn

        super().__init__()
        space = gspaces.Rot2dOnR2(orientations)
        fields = (enn.FieldType(space, [space.regular_repr] * c) for c in (channels, out_channels))
        with warnings.catch_warnings(action="ignore"):  # about its uint8 masks
            conv = enn.R2Conv(*fields, size, padding)
        # In a tuple, it is neither trained nor counted as a parameter.
        self.exported = (conv.export().to(memory_format=layout),)
        self.conv, self.wrap = conv.train(), partial(enn.GeometricTensor, type=conv.in_type)

    def train(self, mode: bool = True) -> "R2Conv":
        self.training = mode  # e2cnn's own eval() would expand the filters on every call
        return self

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(self.wrap(x)).tensor if self.training else self.exported[0](x)


class GroupMax(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.max(dim=2).values if self.training else x.amax(dim=2)
