"""The blocks of the rotation-equivariant backbones, pyramid and dense head."""

from collections import OrderedDict

from torch import Tensor, nn

from ...nn import GroupBatchNorm2d, SteerableCliffordConv2d, VectorBatchNorm2d


def clifford_block(
    in_channels: int, out_channels: int, kernel_size: int, stride: int = 1, in_frequency: int = 1
) -> nn.Sequential:
    """Divides the size by ``stride``. Kernel size and stride are both even or both odd.

    It has no activation: orientation pooling is one, and a second trained worse.
    """
    padding = (kernel_size - stride) // 2
    conv = SteerableCliffordConv2d(
        in_channels, out_channels, kernel_size, padding, stride=stride, in_frequency=in_frequency
    )
    return nn.Sequential(OrderedDict(conv=conv, norm=VectorBatchNorm2d(out_channels)))


def group_block(
    conv: type[nn.Module],
    in_channels: int,
    out_channels: int,
    kernel_size: int,
    orientations: int,
    stride: int = 1,
) -> nn.Sequential:
    """A steerable lifting or group convolution that divides the size by ``stride``, and a norm."""
    padding = (kernel_size - stride) // 2
    layer = conv(in_channels, out_channels, kernel_size, padding, orientations, stride, bias=False)
    return nn.Sequential(layer, GroupBatchNorm2d(out_channels))


class Residual(nn.Module):
    def __init__(self, branch: nn.Module) -> None:
        super().__init__()
        self.branch = branch

    def forward(self, x: Tensor) -> Tensor:
        return x + self.branch(x)
