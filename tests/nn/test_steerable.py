import cmath
import math
from functools import partial

import pytest
import torch
import torch.nn.functional as F
from helpers import (
    LAYOUTS,
    PlainControl,
    assert_same_function,
    equivariance_error,
    randn,
    relative_error,
    train_briefly,
)

from equiplug import nn
from equiplug.nn.bases.harmonics import ring_harmonic
from equiplug.ops.library import definitions
from equiplug.ops.orientation import orientation_pool_reference

VARIANTS = {
    "parabola": dict(),
    "clifford": dict(refine="clifford"),
    "scalars": dict(in_frequency=0),
    "strided": dict(stride=2, bins=8),
}
variants = pytest.mark.parametrize("options", VARIANTS.values(), ids=VARIANTS)


def stacked_conv(layer, x, weight):
    """Turns each filter to every probe and convolves with it, in complex numbers."""
    field = torch.complex(x[:, :, 0], x[:, :, 1]) if layer.in_frequency else x + 0j
    psi = torch.stack([ring_harmonic(layer.kernel_size, term) for term in layer.basis.terms])
    responses = []
    for probe in range(layer.bins):
        angle = 2 * math.pi * probe / layer.bins
        phases = [cmath.exp(1j * (layer.in_frequency - m) * angle) for m, _ in layer.basis.terms]
        turned = (psi * torch.tensor(phases, dtype=psi.dtype).view(-1, 1, 1)).to(field)
        filters = torch.einsum("oct,tyx->ocyx", torch.view_as_complex(weight), turned)
        responses.append(F.conv2d(field, filters.conj(), None, layer.stride, layer.padding))
    z = torch.stack(responses, dim=2)
    pick = torch.eye(2 * layer.bins, device=x.device).view(2, layer.bins, -1)
    planes = 2 if layer.refine == "clifford" else 1
    return orientation_pool_reference(torch.cat([z.real, z.imag], dim=2), pick[:planes])


def input_for(layer, batch, height, width, **kwargs):
    components = (2,) if layer.in_frequency else ()
    return randn(batch, layer.in_channels, *components, height, width, **kwargs)


def action_on_input(layer):
    return nn.turn_field if layer.in_frequency else nn.turn_image


@variants
@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("channels", "size", "padding"), [(1, 3, 1), (3, 7, 2), (11, 5, 0), (8, 3, 4)]
)
def test_matches_a_stack_of_turned_filters(options, dtype, channels, size, padding, device):
    layer = nn.SteerableCliffordConv2d(channels, 9, size, padding, **options).to(device, dtype)
    x = input_for(layer, 3, 7, 11, device=device, dtype=dtype)

    def fast(x, weight):
        return torch.func.functional_call(layer, {"weight": weight}, x)

    assert_same_function(fast, partial(stacked_conv, layer), x, layer.weight)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(("channels", "size"), [(1, 1), (3, 4), (9, 1), (9, 3)])
def test_any_layout(layout, channels, size, device):
    layer = nn.SteerableCliffordConv2d(channels, 5, size).to(device, torch.float64)
    x = LAYOUTS[layout](input_for(layer, 2, 5, 13, device=device))
    assert_same_function(layer, partial(stacked_conv, layer, weight=layer.weight), x)


@variants
def test_kernels_match_the_reference(options, device):
    layer = nn.SteerableCliffordConv2d(3, 4, 3, 1, **options).to(device, torch.float64)

    def reference(x):
        with definitions():
            return layer(x)

    assert_same_function(layer, reference, input_for(layer, 2, 8, 7, device=device))


@variants
@pytest.mark.parametrize(("height", "width"), [(12, 12), (13, 18), (15, 11)])
def test_network_is_equivariant_before_and_after_training(options, height, width, device):
    # Built in float32, as users do: the cast must not carry rounded constants along.
    first = nn.SteerableCliffordConv2d(3, 8, 5, 2, **options)
    network = torch.nn.Sequential(
        first,
        nn.VectorBatchNorm2d(8),
        nn.VectorReLU(8),
        nn.VectorMaxPool2d(2),
        nn.SteerableCliffordConv2d(8, 9, 4, 2),
        nn.VectorAvgPool2d(2),
        nn.SteerableCliffordConv2d(9, 4, 1),
    ).to(device, torch.float64)
    x = input_for(first, 2, height, width, device=device)
    turn = action_on_input(first)
    for _ in range(2):
        for training, quarter_turns in [(True, 1), (False, 1), (False, 2), (False, 3)]:
            actions = (partial(act, quarter_turns=quarter_turns) for act in (turn, nn.turn_field))
            assert equivariance_error(network.train(training), x, *actions) < 1e-10
        train_briefly(network, x)
    control = PlainControl(x[0, ..., 0, 0].numel(), 4, 2).to(device)
    assert equivariance_error(control, x, turn, nn.turn_field) > 0.1


@variants
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_flat_and_symmetric_patches_stay_equivariant(options, dtype, device):
    layer = nn.SteerableCliffordConv2d(1, 16, 5, 2, **options).to(device, dtype)
    turn = action_on_input(layer)
    noise = input_for(layer, 1, 9, 9, device=device, dtype=dtype)
    line = torch.zeros_like(noise)
    line[..., 4, :] = 1
    patches = [
        torch.ones_like(noise),
        line,
        noise + turn(noise, 2),
        sum(turn(noise, k) for k in range(4)),
    ]
    for x in patches:
        assert equivariance_error(layer, x, turn, nn.turn_field) < (
            1e-10 if dtype == torch.float64 else 1e-4
        )
        layer(x).sum().backward()
        assert layer.weight.grad.abs().max() < 1e4


@pytest.mark.parametrize("degrees", [10, 30, 45])
def test_other_turns_hold_on_smooth_images(degrees):
    """Compares the centre pixel's vectors on a sum of waves, drawn upright and turned."""
    layer = nn.SteerableCliffordConv2d(1, 64, 5, in_frequency=0).double()
    waves, phases = 0.6 * randn(32, 6, 2), 7 * randn(32, 6, 1, 1)
    y, x = torch.meshgrid(*[torch.arange(-2.0, 3, dtype=torch.float64)] * 2, indexing="ij")

    def respond(turn):
        grid = torch.view_as_real(torch.complex(x, y) / turn)
        images = (torch.einsum("nkd,yxd->nkyx", waves, grid) + phases).cos().sum(1, keepdim=True)
        return torch.complex(*layer(images).unbind(2)).detach()

    turn = cmath.exp(1j * math.radians(degrees))
    actual, expected, unturned = map(
        torch.view_as_real, (respond(turn), respond(1) * turn, respond(1))
    )
    assert relative_error(actual, expected) < 0.1 < relative_error(unturned, expected)


def test_weights_serve_any_bins():
    coarse, fine = (nn.SteerableCliffordConv2d(4, 8, 3, bins=bins) for bins in (16, 64))
    fine.load_state_dict(coarse.state_dict())
    x = torch.randn(2, 4, 2, 8, 8)
    assert 0 < relative_error(coarse(x), fine(x)) < 0.15


def test_autocast(device):
    layer = nn.SteerableCliffordConv2d(8, 8, 3).to(device)
    x = input_for(layer, 2, 7, 7, device=device, dtype=torch.float32)
    with torch.autocast(device.type, dtype=torch.bfloat16):
        out = layer(x)
    assert out.dtype == torch.bfloat16
    assert relative_error(out, layer(x)) < 0.05
    grads = (torch.autograd.grad(y.float().square().sum(), layer.weight) for y in (out, layer(x)))
    assert relative_error(*map(torch.cat, grads)) < 0.05


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (dict(bins=6), "multiple of 4"),
        (dict(refine="nearest"), "refine must be"),
        (dict(in_frequency=2), "in_frequency must be"),
        (dict(in_frequency=0, refine="clifford"), "needs vectors"),
        (dict(in_frequency=0, kernel_size=1), "no direction"),
        (dict(kernel_size=33), "at most 31"),
        (dict(padding=-1), "padding must be"),
    ],
)
def test_wrong_arguments(options, message):
    with pytest.raises(ValueError, match=message):
        nn.SteerableCliffordConv2d(2, 2, **{"kernel_size": 3, **options})


@pytest.mark.parametrize("stride", [2, 3, 4, 5])
@pytest.mark.parametrize(
    ("kind", "components", "size"),
    [
        (nn.SteerableCliffordConv2d, 2, 3),
        (nn.CliffordConv2d, 2, 1),
        (nn.SteerableGroupConv2d, 16, 2),
    ],
)
def test_kernels_centre_strided_windows_as_the_definition_does(
    kind, components, size, stride, device
):
    layer = kind(4, 5, size, 1, stride=stride).to(device, torch.float64)
    for spare in range(stride):
        x = randn(2, 4, components, 7 + spare, 8, device=device)
        assert_same_function(layer, definitions()(layer), x)
