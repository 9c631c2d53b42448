from functools import partial

import pytest
import torch
from helpers import (
    LAYOUTS,
    PlainControl,
    assert_same_function,
    equivariance_error,
    randn,
    relative_error,
)

from equiplug import nn
from equiplug.ops.library import definitions

#: Each with the components that it takes.
WITH_KERNELS = {
    "lengths": (lambda _: nn.vector_lengths, 2),
    "relu": (lambda channels: nn.VectorReLU(channels, 0.7), 2),
    "magnitude_norm": (nn.MagnitudeBatchNorm2d, 2),
    "vector_norm": (nn.VectorBatchNorm2d, 2),
    "max_pool": (lambda _: nn.VectorMaxPool2d(2), 2),
    "overlapping_max_pool": (lambda _: nn.VectorMaxPool2d(3, 2), 2),
    "orientation_pool": (lambda _: nn.MaxOrientationPool(), 6),
}


def field(*vectors, rows=1):
    return torch.tensor(vectors, dtype=torch.float64).T.reshape(1, 1, 2, rows, -1)


def built(name, channels, x):
    layer = WITH_KERNELS[name][0](channels)
    return layer.to(x) if isinstance(layer, torch.nn.Module) else layer


@pytest.mark.parametrize("name", WITH_KERNELS)
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize(
    ("channels", "dtype"), [(3, torch.float32), (11, torch.float32), (5, torch.float64)]
)
def test_kernels_match_the_reference(name, layout, channels, dtype, device):
    x = randn(2, channels, WITH_KERNELS[name][1], 9, 19, device=device, dtype=dtype)
    x[:, :, :, :3, :3] = 0
    layer = built(name, channels, x)
    assert_same_function(layer, definitions()(layer), LAYOUTS[layout](x))


def test_max_pool_blends_near_ties_as_its_definition_does(device):
    x = randn(2, 9, 2, 9, 8, device=device)
    x = x / x.norm(dim=2, keepdim=True) * (1 + randn(2, 9, 1, 9, 8, device=device) / 200)
    layer = nn.VectorMaxPool2d(3, 2)
    assert_same_function(layer, definitions()(layer), x)


@pytest.mark.parametrize("name", WITH_KERNELS)
def test_second_derivative(name):
    x = randn(2, 3, WITH_KERNELS[name][1], 5, 5).requires_grad_()
    layer = built(name, 3, x)

    def penalty_gradient():
        (grad,) = torch.autograd.grad(layer(x).sin().sum(), x, create_graph=True)
        return torch.autograd.grad(grad.square().sum(), x)[0]

    assert relative_error(penalty_gradient(), definitions()(penalty_gradient)()) < 1e-10


def test_lengths():
    x = field((3, -4), (0, 0)).requires_grad_()
    lengths = nn.vector_lengths(x)
    lengths.sum().backward()
    assert lengths.flatten().tolist() == [5, 0]
    assert torch.allclose(x.grad, field((0.6, -0.8), (0, 0)))


def test_relu_shortens():
    out = nn.VectorReLU(1, threshold=1).double()(field((3, -4), (0.3, 0.4)))
    assert torch.allclose(out, field((2.4, -3.2), (0, 0)))


def test_batch_norm_rescales_and_remembers():
    norm = nn.VectorBatchNorm2d(3, momentum=1).double()
    x = randn(4, 3, 2, 5, 5) * torch.tensor([0.5, 2, 30]).view(3, 1, 1, 1) + 1
    out = norm(x)
    assert nn.vector_lengths(out).square().mean((0, 2, 3)).tolist() == pytest.approx([1] * 3, 1e-4)
    assert torch.allclose(norm.eval()(x[:1]), out[:1])


def test_max_pool_takes_the_longest_vector():
    x = field((1, 0), (0, -3), (2, 2), (-1, 1), rows=2)
    assert torch.allclose(nn.VectorMaxPool2d(2)(x), field((0, -3)))


def test_max_pool_favours_no_direction_in_a_tie():
    x = randn(1, 4, 2, 6, 6)
    x = x + nn.turn_field(x, 2)  # the middle window's longest vectors are opposite
    assert equivariance_error(nn.VectorMaxPool2d(2), x, nn.turn_field, nn.turn_field) < 1e-10


@pytest.mark.parametrize("pool", [nn.VectorMaxPool2d, nn.VectorAvgPool2d])
@pytest.mark.parametrize(("size", "stride"), [(2, 2), (3, 2), (3, 3)])
def test_pools_are_equivariant_at_any_size(pool, size, stride):
    x = randn(2, 3, 2, 7, 10)
    assert equivariance_error(pool(size, stride), x, nn.turn_field, nn.turn_field) < 1e-10
    half_turn = partial(nn.turn_field, quarter_turns=2)
    plain = torch.nn.AvgPool3d((1, size, size), (1, stride, stride))
    assert equivariance_error(plain, x, half_turn, half_turn) > 0.1
    assert pool(size, stride)(x).shape == plain(x).shape


def test_magnitude_batch_norm_shifts_lengths_and_keeps_directions():
    norm = nn.MagnitudeBatchNorm2d(1, eps=1e-12).double()
    torch.nn.init.constant_(norm.bn.bias, 2)
    # Lengths 0, 0, 10 and 10 become 1, 1, 3 and 3, but a zero vector has nowhere to point.
    x = field((0, 0), (0, 0), (6, -8), (0, 10))
    assert torch.allclose(norm(x), field((0, 0), (0, 0), (1.8, -2.4), (0, 3)))
    torch.nn.init.zeros_(norm.bn.bias)
    assert torch.allclose(norm(field((1, 0), (0, 3))), field((0, 0), (0, 1)))


def test_window_norm_is_equation_5_11():
    x = randn(3, 4, 2, 6, 9) * torch.tensor([0.1, 1, 50]).view(3, 1, 1, 1, 1)
    windows = nn.WindowNorm2d(3)(x).unfold(3, 3, 3).unfold(4, 3, 3)
    assert windows.square().sum((1, 2, 5, 6)).mean((1, 2)).tolist() == pytest.approx([1] * 3)


def test_dropout_drops_whole_vectors():
    dropout, x = nn.VectorDropout(0.25), randn(4, 8, 2, 10, 10)
    scale = dropout(x) / x
    assert torch.allclose(scale[:, :, 0], scale[:, :, 1])
    assert (scale == 0).double().mean() == pytest.approx(0.25, abs=0.03)
    assert scale.mean() == pytest.approx(1, abs=0.04)
    assert dropout.eval()(x) is x


def test_image_gradient():
    ramp = 2 * torch.arange(5.0) - 3 * torch.arange(4.0)[:, None]
    assert nn.ImageGradient()(ramp[None, None])[0, 0, :, 1, 2].tolist() == [2, -3]
    assert not nn.ImageGradient()(torch.full((1, 3, 4, 4), 0.7)).any()
    x = randn(2, 3, 5, 8)
    assert equivariance_error(nn.ImageGradient(), x, nn.turn_image, nn.turn_field) < 1e-14
    assert equivariance_error(PlainControl(3, 3, 2), x, nn.turn_image, nn.turn_field) > 0.5
