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
    train_briefly,
)

from equiplug import nn
from equiplug.ops import group_conv as forms
from equiplug.ops.fused.winograd import BLOCKS, Winograd
from equiplug.ops.library import is_gpu


def thesis_matrix(n, k):
    """Eq. 3.14."""
    cos, b = math.cos(2 * k * math.pi / n), math.sin(2 * k * math.pi / n) / math.sqrt(3)
    a = (1 - cos) / 3
    rows = [[cos + a, a - b, a + b], [a + b, cos + a, a - b], [a - b, a + b, cos + a]]
    return torch.tensor(rows, dtype=torch.float64)


def published_state(in_rotations, n, channels, out_channels, size, separable):
    offsets = 1 if separable else in_rotations
    state = {"weight": randn(out_channels, channels, offsets, *size), "bias": randn(out_channels)}
    if in_rotations == 1:
        state["transformation_matrix"] = thesis_matrix(n, 1).float()
    elif separable:
        state["pointwise_weight"] = randn(out_channels, channels, n, 1, 1)
    return state


def expanded_filter_conv(x, state, n, **geometry):
    """One slice at a time, each with its own copy of the filter."""
    weight = (state["weight"] * state.get("pointwise_weight", 1)).to(x.device)
    slices = []
    for g in range(n):
        if x.dim() == 4:
            bank = torch.einsum("ij,ojkl->oikl", thesis_matrix(n, g).to(x.device), weight[:, :, 0])
        else:
            bank = weight.roll(g, dims=2).flatten(1, 2)
        slices.append(F.conv2d(x.flatten(1, -3), bank, state["bias"].to(x.device), **geometry))
    return torch.stack(slices, dim=2)


@pytest.mark.parametrize("n", [2, 3, 4, 7])
@pytest.mark.parametrize(
    ("lifting", "channels", "separable"),
    [(True, 3, True), (False, 2, True), (False, 49, True), (False, 49, False)],
)
@pytest.mark.parametrize(
    ("size", "geometry"),
    [
        ((3, 3), dict(padding=1)),
        ((1, 1), dict()),
        ((3, 2), dict(stride=(2, 1), padding=(0, 2), dilation=2)),
    ],
)
def test_loads_published_weights_and_matches(
    n, lifting, channels, separable, size, geometry, device
):
    in_rotations = 1 if lifting else n
    state = published_state(in_rotations, n, channels, 50, size, separable)
    layer = nn.CEConv2d(in_rotations, n, channels, 50, size, separable, **geometry)
    layer.to(device, torch.float64).load_state_dict(state)
    x = randn(2, channels, *(() if lifting else (n,)), 11, 13, device=device)
    assert_same_function(layer, partial(expanded_filter_conv, state=state, n=n, **geometry), x)


@pytest.mark.usefixtures("small_tiles")
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("padding", "height", "width"), [(1, 7, 9), (0, 8, 6), (4, 1, 2), (1, 2, 1)]
)
def test_fast_forms_match_the_reference(layout, dtype, padding, height, width, device):
    shapes = (5, 9, 3, height, width), (10, 9, 3, 3, 3), (10,)
    x, weight, bias = (randn(*shape, device=device, dtype=dtype) for shape in shapes)

    def run(form, x, weight, bias):
        return form.bind(weight, bias)(x)

    for stride, blocks in [(1, (1, *BLOCKS)), (2, (1,))]:
        geometry = forms.Geometry((stride, stride), (padding, padding), (1, 1))
        reference = partial(run, forms.Dense(geometry))
        winograd = [Winograd(block, 3, stride, padding) for block in blocks if not is_gpu(x)]
        for fast in (forms.Fourier(geometry), *winograd):
            assert_same_function(partial(run, fast), reference, LAYOUTS[layout](x), weight, bias)


@pytest.mark.parametrize("n", [3, 4, 6])
@pytest.mark.parametrize("separable", [True, False])
def test_network_is_equivariant_before_and_after_training(n, separable, device):
    # Built in float32, as users do: the cast must not carry rounded constants along.
    network = torch.nn.Sequential(
        nn.CEConv2d(1, n, 3, 16, 3, padding=1),
        nn.GroupBatchNorm2d(16),
        torch.nn.ReLU(inplace=True),
        nn.CEConv2d(n, n, 16, 48, 3, separable, padding=1),
        torch.nn.ReLU(inplace=True),
        nn.CEConv2d(n, n, 48, 48, 3, separable, padding=1),
        torch.nn.ReLU(inplace=True),
        nn.GroupMaxPool2d(2),
        nn.CEConv2d(n, n, 48, 2, 1, separable),
    ).to(device, torch.float64)
    x = randn(2, 3, 13, 11, device=device)
    turn = partial(nn.turn_hue, rotations=n)
    for _ in range(2):
        for training in (True, False):
            assert equivariance_error(network.train(training), x, turn, nn.roll_group) < 1e-10
        for pool in (nn.GroupCosetMaxPool(), nn.GroupCosetAvgPool()):
            assert (
                equivariance_error(torch.nn.Sequential(network, pool), x, turn, torch.clone) < 1e-10
            )
        train_briefly(network, x)
    assert equivariance_error(PlainControl(3, 2, n).to(device), x, turn, nn.roll_group) > 0.1


def test_evaluation_stays_exact_in_reduced_precision(device):
    layer = nn.CEConv2d(3, 3, 32, 32, 3, padding=1).to(device)
    x = randn(2, 32, 3, 36, 36, device=device, dtype=torch.float32)
    with torch.autocast(device.type, dtype=torch.bfloat16):
        assert layer(x).dtype == torch.bfloat16
        layer(x).sum().backward()
        training, evaluation = (
            equivariance_error(layer.train(mode), x, nn.roll_group, nn.roll_group)
            for mode in (True, False)
        )
    assert layer.weight.grad.isfinite().all()
    assert evaluation < 3e-4
    assert training < 2e-2
    assert is_gpu(x) or training > 3e-4  # A GPU may find the dense form faster in training too.


@pytest.mark.parametrize("by_slice", [False, True])
def test_group_batch_norm_is_batch_norm_over_all_slices(by_slice, monkeypatch):
    monkeypatch.setattr("equiplug.nn.group._MANY_VALUES", 1 if by_slice else math.inf)
    ours, stock = nn.GroupBatchNorm2d(5).double(), torch.nn.BatchNorm3d(5).double()
    for parameter in stock.parameters():
        torch.nn.init.normal_(parameter)
    ours.bn.load_state_dict(stock.state_dict())
    x = (randn(2, 5, 3, 4, 7) + 2 * randn(5, 3, 1, 1)).requires_grad_()
    assert ours._trains_by_slice(x) == by_slice
    grad = randn(2, 5, 3, 4, 7).roll(1)
    found, expected = (
        torch.autograd.grad(norm(x).relu_(), [x, *norm.parameters()], grad)
        for norm in (ours, stock)
    )
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(ours.bn.state_dict(), stock.state_dict())
    assert_same_function(ours, stock, x.detach())
    assert torch.autograd.gradgradcheck(ours, x, fast_mode=True)


def test_group_max_pool_pools_each_slice():
    stock = torch.nn.MaxPool3d((1, 3, 3), (1, 2, 2), (0, 1, 1))
    assert_same_function(nn.GroupMaxPool2d(3, 2, 1), stock, randn(2, 5, 3, 8, 7))


def test_weights_for_another_group_are_refused():
    with pytest.raises(ValueError, match="not a hue shift by 1/3"):
        nn.CEConv2d(1, 3, 3, 4, 3).load_state_dict(nn.CEConv2d(1, 4, 3, 4, 3).state_dict())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((3, 4, 8, 8, 3), "in_rotations must be 1"),
        ((1, 3, 4, 8, 3), "in_channels must be 3"),
        ((3, 3, 8, 0, 3), "out_channels must be"),
        ((3, 3, 8, 8, (3, 3, 3)), "kernel_size must be"),
        ((3, 3, 8, 8, 3, True, 1, "same"), "padding must be"),
    ],
)
def test_wrong_arguments(arguments, message):
    with pytest.raises(ValueError, match=message):
        nn.CEConv2d(*arguments)
