"""Compares every kind of layer with its reference implementation, on this machine."""

import torch
from torch import Tensor, nn

from ..ops import GroupCosetMaxPool
from ..ops.dense_conv import Dense, Geometry
from ..ops.fused.winograd import Winograd
from ..ops.group_conv import Form, Fourier
from ..ops.library import definitions, has_kernels
from ..ops.precision import without_tf32
from .ceconv import CEConv2d
from .clifford import CliffordConv2d, RotConv2d
from .steerable import SteerableCliffordConv2d
from .steerable_group import SteerableGroupConv2d

TOLERANCE = 1e-4
_GEOMETRY = Geometry(stride=(1, 1), padding=(1, 1), dilation=(1, 1))


class _FixedForm(nn.Module):
    """Runs one of the CPU's fast forms, where ``CEConv2d`` itself might pick the reference."""

    def __init__(self, form: Form) -> None:
        super().__init__()
        self.form = form
        self.weight = nn.Parameter(torch.randn(24, 24, 3, 3, 3) / 25)
        self.bias = nn.Parameter(torch.randn(24))

    def forward(self, x: Tensor) -> Tensor:
        form = self.form if has_kernels(x) else Dense(_GEOMETRY)
        return form.bind(self.weight, self.bias)(x)


def kernel_errors(device: str) -> dict[str, float]:
    """Returns each layer's largest relative error in float32, over its output and all gradients."""
    with torch.random.fork_rng(devices=[]), without_tf32():
        torch.default_generator.manual_seed(0)
        ceconvs: dict[str, nn.Module] = {"CEConv2d": CEConv2d(3, 3, 24, 24, 3)}
        if device == "cpu":
            forms = Winograd(4, 3, 1, 1), Fourier(_GEOMETRY)
            ceconvs = {f"CEConv2d by {type(form).__name__}": _FixedForm(form) for form in forms}
        cases = {
            **{name: (layer, (2, 24, 3, 14, 14)) for name, layer in ceconvs.items()},
            "GroupCosetMaxPool": (GroupCosetMaxPool(), (2, 9, 3, 5, 5)),
            "CliffordConv2d": (CliffordConv2d(9, 10, 3), (1, 9, 2, 7, 7)),
            "RotConv2d": (RotConv2d(3, 10, 3), (1, 3, 2, 7, 7)),
            "SteerableCliffordConv2d": (SteerableCliffordConv2d(9, 10, 5, 2), (1, 9, 2, 7, 7)),
            "SteerableGroupConv2d": (SteerableGroupConv2d(9, 10, 3, 1, 8), (1, 9, 8, 7, 7)),
        }
        return {
            name: _error(layer.to(device), torch.randn(shape).to(device))
            for name, (layer, shape) in cases.items()
        }


def _error(layer: nn.Module, x: Tensor) -> float:
    def results() -> list[Tensor]:
        out = layer(x.requires_grad_())
        return [out, *torch.autograd.grad(out, [x, *layer.parameters()], out.detach().sin())]

    found = results()
    with definitions():
        pairs = zip(found, results(), strict=True)
    return torch.stack([(a - b).norm() / b.norm() for a, b in pairs]).max().item()
