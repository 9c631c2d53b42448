"""What other libraries compute for the same layers: one dense convolution on expanded filters."""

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


class GroupMax(nn.Module):
    def forward(self, x: Tensor) -> Tensor:
        return x.max(dim=2).values if self.training else x.amax(dim=2)
