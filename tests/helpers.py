from pathlib import Path

import pytest
import torch

from equiplug.cli import main

ROOT = Path(__file__).resolve().parents[1]
COLOR_CONFIG = ROOT / "configs/color/faster-rcnn_ci_digits-quick.py"
HIT_UAV_CONFIG = ROOT / "configs/oriented/oriented-rcnn_clifford_hit-uav-quick.py"
SCENES_CONFIG = ROOT / "configs/oriented/oriented-rcnn_clifford_scenes-quick.py"
TOLERANCE = {torch.float64: 1e-10, torch.float32: 1e-4}


def _in_order(*order):
    inverse = [order.index(dim) for dim in range(len(order))]
    return lambda x: x.permute(order).contiguous().permute(inverse)


#: The same (N, C, G, H, W) values in different memory.
LAYOUTS = {
    "contiguous": torch.Tensor.contiguous,
    "channels_last": _in_order(0, 2, 3, 4, 1),
    "pixel_major": _in_order(0, 3, 4, 2, 1),
    "transposed": _in_order(0, 1, 2, 4, 3),
    "sliced": lambda x: x.repeat_interleave(2, dim=4)[..., ::2],
}


def randn(*shape, device="cpu", dtype=torch.float64):
    """The same numbers on every device."""
    return torch.randn(*shape, dtype=dtype).to(device)


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    assert expected.abs().max() > 0, "all-zero features would pass any comparison"
    return ((actual.double() - expected.double()).norm() / expected.double().norm()).item()


def cosine(actual, expected):
    """For gradients in half precision, which agree in direction more closely than in value."""
    return torch.cosine_similarity(actual.double().flatten(), expected.double().flatten(), dim=0)


def assert_same_function(fast, definition, *inputs):
    """Values and all gradients agree."""
    inputs = [x.detach().requires_grad_() for x in inputs]
    actual, expected = fast(*inputs), definition(*inputs)
    tolerance = TOLERANCE[expected.dtype]
    assert actual.dtype == expected.dtype
    assert relative_error(actual, expected) < tolerance
    grad = torch.randn(expected.shape, dtype=expected.dtype).to(expected.device)
    grads = (torch.autograd.grad(y, inputs, grad) for y in (actual, expected))
    for found, wanted in zip(*grads, strict=True):
        assert relative_error(found, wanted) < tolerance


def equivariance_error(layer, x, act_on_input, act_on_output):
    with torch.no_grad():
        return relative_error(layer(act_on_input(x)), act_on_output(layer(x)))


def train_briefly(model, x):
    """Takes steps towards a random target, and checks that every parameter moved."""
    before = [parameter.detach().clone() for parameter in model.parameters()]
    optimizer = torch.optim.AdamW(model.train().parameters(), lr=0.02)
    for _ in range(3):
        out = model(x)
        optimizer.zero_grad()
        (out - torch.randn_like(out)).square().mean().backward()
        optimizer.step()
    assert not any(map(torch.equal, before, model.parameters()))


def refusal(capsys, *arguments):
    """What the command says when it refuses these arguments."""
    with pytest.raises(SystemExit) as exit_:
        main(list(map(str, arguments)))
    assert exit_.value.code == 2
    return capsys.readouterr().err


class PlainControl(torch.nn.Module):
    """An ordinary convolution that takes and gives the shapes of an equivariant one."""

    def __init__(self, inputs, channels, components):
        super().__init__()
        self.conv = torch.nn.Conv2d(
            inputs, channels * components, 3, padding=1, dtype=torch.float64
        )
        self.shape = channels, components

    def forward(self, x):
        return self.conv(x.flatten(1, -3)).unflatten(1, self.shape)
