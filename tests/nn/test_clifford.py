"""CliffordConv2d and RotConv2d."""

import math

import chapter
import numpy as np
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
from equiplug.ops.library import definitions

LAYERS = [nn.CliffordConv2d, nn.RotConv2d]
DEFAULTS = dict(correction="cosine", max_angle=math.pi / 2, threshold=1e-3, rectify=False)


def support(size, disc=True):
    side = np.arange(size) - (size - 1) / 2
    return np.hypot(side, side[:, None]) <= (size / 2 if disc else size)


@pytest.mark.parametrize(
    ("size", "padding", "bins", "disc", "settings"),
    [
        (3, 1, 16, True, {}),
        (5, 0, 16, False, {}),
        (7, 3, 32, True, {}),
        (4, 1, 12, True, {}),
        (1, 0, 16, True, {}),
        (3, 1, 4, True, dict(correction="taylor", max_angle=math.pi)),
        (5, 2, 16, False, dict(correction="taylor")),
        (7, 3, 16, True, dict(rectify=True)),
        (3, 1, 16, True, dict(max_angle=0.5)),
        (3, 1, 16, True, dict(threshold=1.0)),
    ],
)
def test_matches_the_chapters_equations(size, padding, bins, disc, settings, device, small_tiles):
    layer = nn.CliffordConv2d(2, 5, size, padding, bins, disc=disc, **settings).double()
    torch.nn.init.normal_(layer.weight, std=0.2)
    x = randn(2, 2, 2, 6, 7, device=device).requires_grad_()
    out = layer.to(device)(x)
    grad = randn(*out.shape, device=device)
    found = out, *torch.autograd.grad(out, [x, layer.weight], grad)
    arrays = (t.detach().cpu().numpy() for t in (x, layer.weight, grad))
    wanted = chapter.clifford_layer(
        *arrays, support(size, disc), padding, bins, **DEFAULTS | settings
    )
    for actual, expected in zip(found, wanted, strict=True):
        assert relative_error(actual.cpu(), torch.from_numpy(expected)) < 1e-12
    if settings.keys() == {"max_angle"} or "threshold" in settings:
        assert 0.1 < (out == 0).double().mean() < 0.9


@pytest.mark.parametrize(("size", "bins", "disc"), [(3, 16, True), (6, 8, True), (7, 32, False)])
def test_rotconv_is_the_maximum_over_stacked_turns(size, bins, disc, device):
    layer = nn.RotConv2d(2, 9, size, 2, bins, disc=disc).double().to(device)
    angles = torch.arange(bins, dtype=torch.float64, device=device) * 2 * math.pi / bins
    taps = np.eye(2 * size**2).reshape(-1, 2, size, size)
    turns = np.array([chapter.rotate(taps, a, support(size, disc)) for a in angles.tolist()])

    def stacked(x, weight):
        bank = torch.einsum("oct,btvyx->bocvyx", weight.flatten(2), weight.new_tensor(turns))
        responses = F.conv2d(x.flatten(1, 2), bank.flatten(2, 3).flatten(0, 1), padding=2)
        length, winner = responses.unflatten(1, (bins, -1)).max(dim=1)
        along = torch.stack([angles[winner].cos(), angles[winner].sin()], dim=2)
        return length.relu().unsqueeze(2) * along

    def fast(x, weight):
        return functional_call(layer, dict(weight=weight), x)

    assert_same_function(fast, stacked, randn(2, 2, 2, 7, 8, device=device), layer.weight)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("channels", "layout"), [(1, "contiguous"), (9, "sliced"), (8, "pixel_major")]
)
@pytest.mark.parametrize(
    ("kind", "settings"),
    [
        (nn.RotConv2d, {}),
        (nn.CliffordConv2d, {}),
        (nn.CliffordConv2d, dict(correction="taylor", rectify=True)),
    ],
)
def test_kernels_match_the_reference(kind, settings, channels, layout, dtype, device):
    layer = kind(channels, 11, 5, 2, stride=2, **settings).to(device, dtype)

    def fast(x, weight):
        return functional_call(layer, dict(weight=weight), x)

    def reference(x, weight):
        with definitions():
            return fast(x, weight)

    x = LAYOUTS[layout](randn(2, channels, 2, 9, 11, device=device, dtype=dtype))
    assert_same_function(fast, reference, x, layer.weight)


def angle_errors(noise, trials=1000):
    """Figure 5.1: a random 3x3x50 field against its own turned, noisy copy."""
    rng = np.random.default_rng(0)
    layer = nn.CliffordConv2d(50, 1, 3).double()
    for _ in range(trials):
        lengths, angles = rng.uniform((0, 0), (1, 2 * math.pi), (50, 3, 3, 2)).transpose(3, 0, 1, 2)
        field = np.stack([lengths * np.cos(angles), lengths * np.sin(angles)], axis=1)
        phi = rng.uniform(0, 2 * math.pi)
        weight = chapter.rotate(field, phi, support(3)) + rng.normal(0, noise, field.shape)
        weights = dict(weight=torch.from_numpy(weight)[None])
        x, y = functional_call(layer, weights, torch.from_numpy(field)[None]).flatten().tolist()
        yield abs(math.remainder(math.atan2(y, x) + phi, 2 * math.pi))


@pytest.mark.parametrize("noise", [0, 0.1])
def test_figure_5_1(noise):
    error = np.mean(list(angle_errors(noise)))
    print(f"noise {noise}: mean angle error {error:.4f} rad")
    assert 0 < error < 0.03


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize(("size", "stride"), [(1, 1), (3, 1), (4, 2), (7, 2)])
def test_quarter_turns_before_and_after_training(kind, size, stride, device):
    model = torch.nn.Sequential(
        kind(3, 8, size, size // 2, stride=stride),
        nn.MagnitudeBatchNorm2d(8),
        nn.WindowNorm2d(3),
        kind(8, 4, 3, 1),
    ).to(device, torch.float64)
    x = randn(2, 3, 2, 10, 13, device=device)
    assert equivariance_error(model, x, nn.turn_field, nn.turn_field) < 1e-10
    train_briefly(model, x)
    assert equivariance_error(model.eval(), x, nn.turn_field, nn.turn_field) < 1e-10
    assert (
        equivariance_error(PlainControl(6, 4, 2).to(device), x, nn.turn_field, nn.turn_field) > 0.5
    )


@pytest.mark.parametrize("kind", LAYERS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_a_symmetric_patch_has_no_direction(kind, dtype, device):
    layer = kind(3, 32, 5).to(device, dtype)
    x = randn(4, 3, 2, 5, 5, device=device, dtype=dtype)
    assert layer(x).count_nonzero() > 0
    assert layer(x + nn.turn_field(x, 2)).count_nonzero() == 0


@pytest.mark.parametrize("kind", [*LAYERS, nn.SteerableCliffordConv2d])
@pytest.mark.parametrize("norm", [nn.VectorBatchNorm2d, nn.MagnitudeBatchNorm2d])
@pytest.mark.parametrize("level", [0.0, 1e-20, 0.7])
@pytest.mark.parametrize("of", ["image", "field"])
def test_gradients_stay_finite_on_blank_and_constant_input(kind, norm, level, of, device):
    model = torch.nn.Sequential(
        *([nn.ImageGradient()] if of == "image" else []),
        *(nn.WindowNorm2d(5), kind(1, 8, 5, 2), norm(8), nn.VectorMaxPool2d(2)),
        *(nn.WindowNorm2d(3), kind(8, 8, 3, 1), norm(8)),
    ).to(device)
    shape = (2, 1, 12, 12) if of == "image" else (2, 1, 2, 12, 12)
    x = torch.full(shape, level, device=device, requires_grad=True)
    out = model(x)
    grads = torch.autograd.grad(out, [x, *model.parameters()], torch.ones_like(out))
    assert all(t.isfinite().all() for t in (out, *grads))


@pytest.mark.parametrize("kind", LAYERS)
def test_nan_is_not_hidden(kind, device):
    x = randn(1, 2, 2, 3, 3, device=device)
    x[0, 0, 0, 1, 1] = math.nan
    assert kind(2, 8, 3).to(device, x.dtype)(x).isnan().all()


@pytest.mark.parametrize("kind", LAYERS)
def test_one_checkpoint_serves_16_and_32_bins(kind):
    coarse, fine = (kind(1, 8, 9, bins=bins).double() for bins in (16, 32))
    smooth = F.interpolate(randn(8, 2, 3, 3), (9, 9), mode="bicubic")
    coarse.weight.data.copy_(smooth[:, None])
    fine.load_state_dict(coarse.state_dict())
    x = F.interpolate(randn(4, 2, 6, 6), (24, 24), mode="bicubic")[:, None]
    assert 0 < relative_error(fine(x), coarse(x)) < 0.35
    coarse.bins = 32
    assert torch.equal(fine(x), coarse(x))


@pytest.mark.parametrize(
    "settings",
    [dict(bins=10), dict(correction="cos"), dict(max_angle=90), dict(threshold=-1), dict(stride=0)],
    ids=str,
)
def test_wrong_arguments_are_named(settings):
    with pytest.raises(ValueError, match=next(iter(settings))):
        nn.CliffordConv2d(2, 2, 3, **settings)
