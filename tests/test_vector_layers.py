from functools import partial

import pytest
import torch
from helpers import equivariance_error, randn

from equiplug import nn


def field(*vectors, rows=1):
    return torch.tensor(vectors, dtype=torch.float64).T.reshape(1, 1, 2, rows, -1)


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
