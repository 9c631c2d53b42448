"""Convolution, normalisation and activation, as every part of ours stacks them."""

from collections import OrderedDict

from torch import nn

from ..nn import SteerableCliffordConv2d, VectorBatchNorm2d, VectorReLU


def clifford_block(
    in_channels: int, out_channels: int, kernel_size: int, stride: int = 1, in_frequency: int = 1
) -> nn.Sequential:
    """Divides the size by ``stride``. Kernel size and stride are both even or both odd."""
    padding = (kernel_size - stride) // 2
    conv = SteerableCliffordConv2d(
        in_channels, out_channels, kernel_size, padding, stride=stride, in_frequency=in_frequency
    )
    return nn.Sequential(
        OrderedDict(conv=conv, norm=VectorBatchNorm2d(out_channels), act=VectorReLU(out_channels))
    )
