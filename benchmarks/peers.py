"""What other libraries compute for the same layers: one dense convolution on expanded filters."""

import copy
import warnings
from collections.abc import Callable
from functools import cached_property, partial

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from equiplug.nn import CEConv2d
from equiplug.ops.dense_conv import Dense
from equiplug.ops.library import definitions

LAYOUTS = (torch.contiguous_format, torch.channels_last)


class ExpandedGroupConv(nn.Module):
    """CEConv as published, on (N, C x G, H, W). Evaluation expands the filters only once."""

    def __init__(
        self, weight: Tensor, stride: int, padding: int, layout: torch.memory_format
    ) -> None:
        super().__init__()
        self.weight = nn.Parameter(weight.detach().clone())
        self.bias = nn.Parameter(weight.new_zeros(len(weight)))
        self.geometry, self.layout = (stride, padding), layout

    @cached_property
    def expanded(self) -> list[Tensor]:
        return [part.detach() for part in self.expand()]

    def expand(self) -> tuple[Tensor, Tensor]:
        rolled = [self.weight.roll(g, dims=2) for g in range(self.weight.shape[2])]
        bank = torch.stack(rolled, dim=1).flatten(2, 3).flatten(0, 1)
        return bank.contiguous(memory_format=self.layout), self.bias.repeat_interleave(len(rolled))

    def forward(self, x: Tensor) -> Tensor:
        return F.conv2d(x, *(self.expand() if self.training else self.expanded), *self.geometry)


def with_expanded_filters(model: nn.Module) -> nn.Module:
    """A copy whose CEConvs are channels-last dense convolutions, expanded once for evaluation."""

    def forward(layer: CEConv2d, x: Tensor) -> Tensor:
        trains = layer.training and layer.weight.requires_grad
        return (expand(layer) if trains else layer.expanded)(x)

    def expand(layer: CEConv2d) -> Callable[[Tensor], Tensor]:
        return Dense((layer.stride, layer.padding, layer.dilation)).bind(layer.weight, layer.bias)

    class Expanded(CEConv2d):
        pass

    Expanded.forward = forward
    model = copy.deepcopy(model)
    for layer in model.modules():
        if isinstance(layer, CEConv2d) and not layer.lifting:
            layer.expanded = torch.no_grad()(expand)(layer)
            # Last among the bases, so that a subclass's own steps still run.
            bases = (Expanded,) if type(layer) is CEConv2d else (type(layer), Expanded)
            layer.__class__ = type("ExpandedConv", bases, {})
    return model


class StackedOrientations(nn.Module):
    """16 rotated copies of each filter and their maximum, on (N, 2 x C, H, W).

    It is spared rotating its filters, finding the angle and making a vector.
    """

    def __init__(
        self,
        channels: int,
        out_channels: int,
        size: int,
        stride: int,
        padding: int,
        layout: torch.memory_format,
    ) -> None:
        super().__init__()
        self.conv = nn.Conv2d(2 * channels, 16 * out_channels, size, stride, padding, bias=False)
        self.to(memory_format=layout)

    def forward(self, x: Tensor) -> Tensor:
        responses = self.conv(x)
        if responses.is_contiguous():
            stack, dim = responses.unflatten(1, (16, -1)), 1
        else:
            stack, dim = responses.permute(0, 2, 3, 1).unflatten(3, (16, -1)), 3
        # amax is the faster forward, max the faster backward.
        best = stack.max(dim).values if self.training else stack.amax(dim)
        return best.movedim(dim, 1)


class R2Conv(nn.Module):
    """e2cnn's convolution to regular fields, on (N, C x G, H, W) or, if it lifts, on an image.

    Evaluation runs the plain convolution that it exports, with the filters expanded once.
    """

    def __init__(
        self,
        channels: int,
        out_channels: int,
        size: int,
        stride: int,
        padding: int,
        orientations: int,
        lifts: bool,
    ) -> None:
        from e2cnn import gspaces
        from e2cnn import nn as enn

        super().__init__()
        space = gspaces.Rot2dOnR2(orientations)
        source = enn.FieldType(
            space, [space.trivial_repr if lifts else space.regular_repr] * channels
        )
        target = enn.FieldType(space, [space.regular_repr] * out_channels)
        with warnings.catch_warnings(action="ignore"):  # about its uint8 masks
            # Its own initialisation takes minutes at these widths, and changes no timing.
            conv = enn.R2Conv(source, target, size, padding, stride=stride, initialize=False)
        nn.init.normal_(conv.weights, std=0.01)
        self.exported = (conv.export(),)  # in a tuple, it is not counted as a parameter
        self.conv, self.wrap = conv.train(), partial(enn.GeometricTensor, type=source)

    def in_layout(self, layout: torch.memory_format) -> "R2Conv":
        twin = copy.copy(self)
        twin.exported = (copy.deepcopy(self.exported[0]).to(memory_format=layout),)
        return twin

    def to(self, device: torch.device) -> "R2Conv":
        self.exported[0].to(device)
        return super().to(device)

    def train(self, mode: bool = True) -> "R2Conv":
        self.training = mode  # e2cnn's own eval() would expand the filters on every call
        return self

    def forward(self, x: Tensor) -> Tensor:
        return self.conv(self.wrap(x)).tensor if self.training else self.exported[0](x)


class PlainBlock(nn.Module):
    """A peer, a plain batch norm and a ReLU. Evaluation has no norm, since that could be folded."""

    def __init__(self, conv: nn.Module, channels: int) -> None:
        super().__init__()
        self.conv, self.norm = conv, nn.BatchNorm2d(channels)

    def forward(self, x: Tensor) -> Tensor:
        x = self.conv(x)
        return (self.norm(x) if self.training else x).relu_()


class GroupMax(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.max(dim=2).values


class Defined(nn.Module):
    """One of our layers, in plain PyTorch."""

    def __init__(self, layer: nn.Module) -> None:
        super().__init__()
        self.layer = copy.deepcopy(layer)

    def forward(self, x: Tensor) -> Tensor:
        with definitions():
            return self.layer(x)
