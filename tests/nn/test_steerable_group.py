"""Lifting and group convolutions, and the poolings that turn their slices into vectors."""

import math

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
from torch.func import functional_call

from equiplug import nn
from equiplug.nn.bases.harmonics import round_harmonic
from equiplug.ops.library import definitions


def expanded(layer, x, weight):
    """One dense convolution with every turned filter written out, as e2cnn would."""
    basis, count = layer.basis, layer.orientations
    angles = torch.arange(count, dtype=torch.float64) * 2 * math.pi / count
    bank = 0
    parts = weight.cpu().double().split([band.features for band in basis.bands], dim=1)
    for band, part in zip(basis.bands, parts, strict=True):
        imaginary = iter(part[:, len(band.terms) :].unbind(1))
        for term, real in zip(band.terms, part.unbind(1), strict=False):
            is_real = band.is_real and term.harmonic == 0
            w = real + 0j if is_real else math.sqrt(2) * (real + 1j * next(imaginary))
            slices = torch.exp(1j * (band.frequency - term.harmonic) * angles[: basis.inputs])
            turns = torch.exp(-1j * band.frequency * angles) * math.sqrt(2 - band.is_real)
            psi = round_harmonic(basis.size, term)
            bank = bank + torch.einsum("oc,h,g,yx->ohcgyx", w, turns, slices, psi).real
    bank = bank.flatten(2, 3).flatten(0, 1).to(x) / math.sqrt(count * basis.inputs)
    out = F.conv2d(x.flatten(1, -3), bank, stride=layer.stride, padding=layer.padding)
    return out.unflatten(1, (-1, count)) + layer.bias.view(-1, 1, 1, 1)


@pytest.mark.parametrize("kind", [nn.SteerableLiftingConv2d, nn.SteerableGroupConv2d])
@pytest.mark.parametrize(
    ("count", "size", "stride", "channels", "layout", "dtype"),
    [
        (2, 3, 1, 2, "contiguous", torch.float64),
        (3, 5, 2, 9, "sliced", torch.float64),
        (4, 1, 1, 9, "channels_last", torch.float32),
        (5, 4, 1, 1, "transposed", torch.float64),
        (8, 3, 1, 8, "pixel_major", torch.float32),
        (16, 7, 1, 3, "contiguous", torch.float64),
    ],
)
def test_equals_the_expanded_filters(
    kind, count, size, stride, channels, layout, dtype, device, small_tiles
):
    layer = kind(channels, 9, size, size // 2, count, stride).to(device, dtype)
    torch.nn.init.normal_(layer.bias)
    x = LAYOUTS[layout](randn(2, channels, count, 7, 9, device=device, dtype=dtype))
    assert_same_function(
        lambda x, weight: functional_call(layer, dict(weight=weight), x),
        lambda x, weight: expanded(layer, x, weight),
        x[:, :, 0] if layer.lifts else x,
        layer.weight,
    )


@pytest.mark.parametrize("kind", [nn.SteerableLiftingConv2d, nn.SteerableGroupConv2d])
@pytest.mark.parametrize(("size", "stride"), [(1, 1), (3, 1), (4, 2), (5, 3)])
def test_narrow_layers_expand_their_filters_to_the_same_function(kind, size, stride):
    layer = kind(2, 3, size, size // 2, 8, stride).eval()
    torch.nn.init.normal_(layer.bias)
    x = randn(2, 2, *[8] * (not layer.lifts), 8, 9, dtype=torch.float32)

    def run(x, weight):
        return functional_call(layer, dict(weight=weight), x)

    assert layer._expands(torch.empty(0))
    assert_same_function(run, definitions()(run), x, layer.weight)
    with torch.no_grad():
        actions = nn.turn_image if layer.lifts else nn.turn_orientations, nn.turn_orientations
        assert equivariance_error(layer, x, *actions) < 1e-5
        control = PlainControl(x[0, ..., 0, 0].numel(), 3, 8).float()
        assert equivariance_error(control, x, *actions) > 0.3


def network(count, *rest):
    return torch.nn.Sequential(
        nn.SteerableLiftingConv2d(1, 4, 7, 3, count),
        nn.GroupBatchNorm2d(4),
        torch.nn.ReLU(inplace=True),
        nn.SteerableGroupConv2d(4, 8, 5, 2, count, bias=False),
        *rest,
    ).double()


def test_definition_serves_other_devices():
    model, x = network(8, nn.CliffordOrientationPool(8, 3, 8)), randn(2, 1, 6, 7)

    def reference(x):
        with definitions():
            return model(x)

    assert_same_function(model, reference, x)


@pytest.mark.parametrize(("count", "turns"), [(4, 1), (6, 2), (8, 1), (12, 3), (16, 1)])
def test_turns_roll_the_slices_before_and_after_training(count, turns, device):
    model = network(count, nn.SteerableGroupConv2d(8, 3, 3, 1, count, stride=2).double())
    x = randn(2, 1, 10, 13, device=device)
    actions = lambda x: nn.turn_image(x, turns), lambda x: nn.turn_orientations(x, turns)
    assert equivariance_error(model.to(device), x, *actions) < 1e-10
    train_briefly(model, x)
    assert equivariance_error(model.eval(), x, *actions) < 1e-10
    assert equivariance_error(PlainControl(1, 3, count).to(device), x, *actions) > 0.3


@pytest.mark.parametrize("count", [3, 5, 8, 16])
def test_other_turns_hold_on_a_smooth_image(count):
    waves, phases = 0.35 * randn(2, 12), 6 * randn(12)
    side = torch.arange(-5.0, 6, dtype=torch.float64)
    points = side + 1j * side[:, None]

    def centre(model, angle):
        turned = torch.view_as_real(points * complex(math.cos(angle), -math.sin(angle)))
        return model((turned @ waves + phases).cos().sum(2)[None, None])[..., 5, 5]

    def error(model):
        return relative_error(centre(model, 2 * math.pi / count), centre(model, 0).roll(1, 2))

    assert error(network(count).eval()) < 0.05
    assert error(PlainControl(1, 8, count)) > 0.5


def turn_vectors(x, angle):
    turned = torch.view_as_complex(x.movedim(2, -1).contiguous()) * math.e ** (1j * angle)
    return torch.view_as_real(turned).movedim(-1, 2)


@pytest.mark.parametrize("count", [3, 4, 6, 8, 16, 32])
@pytest.mark.parametrize("refine", ["clifford", "parabola", None])
def test_a_roll_turns_the_pooled_vectors(count, refine, device):
    pool = nn.CliffordOrientationPool(3, 9, count, refine) if refine else nn.MaxOrientationPool()
    pool = pool.to(device, torch.float64)
    x = randn(2, 3, count, 4, 5, device=device)
    actions = nn.roll_group, lambda v: turn_vectors(v, 2 * math.pi / count)
    assert equivariance_error(pool, x, *actions) < 1e-10
    assert equivariance_error(PlainControl(3 * count, 9, 2).to(device), x, *actions) > 0.3
    assert pool(x[:, :, :1].expand_as(x)).abs().max() < 1e-12  # no slice stands out


@pytest.mark.parametrize("refine", ["clifford", "parabola"])
def test_clifford_pooling_finds_angles_between_slices(refine):
    """The filter is the very profile that it is shown, turned by angles that no slice has."""
    pool = nn.CliffordOrientationPool(1, 1, 8, refine).double()
    pool.weight.data = torch.tensor([0.0, 1, 0, 0.5, 0, 0.2, 0, 0]).double().view(1, 8, 1)
    true = torch.linspace(-3, 3, 50, dtype=torch.float64)
    offsets = torch.arange(8) * math.pi / 4 - true[:, None]
    x = (offsets.cos() + 0.5 * (2 * offsets).cos() + 0.2 * (3 * offsets).cos()).view(-1, 1, 8, 1, 1)

    def error(vectors):
        found = torch.view_as_complex(vectors.reshape(-1, 2).contiguous())
        return (found * torch.exp(-1j * true)).angle().abs().mean()

    assert error(pool(x)) < 0.005
    assert error(nn.MaxOrientationPool()(x)) > 0.15


def test_pooled_vectors_are_not_parallel():
    vectors = network(16, nn.CliffordOrientationPool(8, 64))(randn(4, 1, 9, 9))
    found = torch.view_as_complex(vectors.movedim(2, -1).contiguous())
    alignment = found.square().sum(1).abs() / found.abs().square().sum(1)  # 1 if all are parallel
    assert alignment.mean() < 0.4


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: nn.SteerableGroupConv2d(2, 2, 3, orientations=1), "orientations"),
        (lambda: nn.SteerableLiftingConv2d(2, 2, 3, orientations=10**9), "at most 64"),
        (lambda: nn.CliffordOrientationPool(2, 2, 17), "68 probes"),
        (lambda: nn.CliffordOrientationPool(2, 2, refine="max"), "refine"),
        (lambda: nn.SteerableGroupConv2d(2, 2, 3)(torch.ones(1, 2, 8, 4, 4)), "N, 2, 16, H, W"),
        (lambda: nn.turn_orientations(torch.ones(1, 1, 6, 2, 2)), "6 orientations"),
    ],
)
def test_wrong_arguments_are_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()
