"""Compares every kind of layer with its reference implementation, on this machine."""

import torch
from torch import Tensor, nn

from ..ops import GroupCosetMaxPool
from ..ops.library import definitions
from .ceconv import CEConv2d
from .clifford import CliffordConv2d, RotConv2d
from .steerable import SteerableCliffordConv2d
from .steerable_group import SteerableGroupConv2d

TOLERANCE = 1e-4


def kernel_errors(device: str) -> dict[str, float]:
    """Returns each layer's largest relative error in float32, over output and input gradient."""
    with (
        torch.random.fork_rng(devices=[]),
        torch.backends.cudnn.flags(enabled=True, allow_tf32=False),
    ):
        torch.default_generator.manual_seed(0)
        cases = [
            (CEConv2d(3, 3, 48, 48, 3, padding=1), (2, 48, 3, 24, 24)),
            (GroupCosetMaxPool(), (2, 9, 3, 5, 5)),
            (CliffordConv2d(9, 10, 3), (1, 9, 2, 7, 7)),
            (RotConv2d(3, 10, 3), (1, 3, 2, 7, 7)),
            (SteerableCliffordConv2d(9, 10, 5, 2), (1, 9, 2, 7, 7)),
            (SteerableGroupConv2d(9, 10, 3, 1, 8), (1, 9, 8, 7, 7)),
        ]
        return {
            type(layer).__name__: _error(layer.to(device), torch.randn(shape).to(device))
            for layer, shape in cases
        }


def _error(layer: nn.Module, x: Tensor) -> float:
    def results() -> list[Tensor]:
        out = layer(x.requires_grad_())
        return [out, *torch.autograd.grad(out, x, out.detach().sin())]

    found = results()
    with definitions():
        pairs = zip(found, results(), strict=True)
    return torch.stack([(a - b).norm() / b.norm() for a, b in pairs]).max().item()
