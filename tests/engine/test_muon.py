import copy

import pytest
import torch
from helpers import randn

from equiplug.engine.muon import FilterMuon, orthogonalised


@pytest.mark.parametrize("shape", [(6, 40), (40, 6)])
def test_singular_vectors_stay_and_singular_values_level(shape):
    left, _, right = torch.linalg.svd(randn(*shape), full_matrices=False)
    matrix = left * torch.logspace(0, -2, 6) @ right
    values = left.T @ orthogonalised(matrix) @ right.T
    torch.testing.assert_close(values, values.diag().diag())
    assert 0.6 < values.diag().min() <= values.diag().max() < 1.25
    assert not orthogonalised(0 * matrix).any()


def train(layer, optimizer, steps):
    x = torch.linspace(-1, 1, 150).cos().view(2, 3, 5, 5)
    for _ in range(steps):
        optimizer.zero_grad()
        (loss := layer(x).square().mean()).backward()
        optimizer.step()
    return loss.item()


def test_only_filters_depart_from_adamw():
    ours = torch.nn.Conv2d(3, 4, 3)
    stock = copy.deepcopy(ours)
    first = train(ours, optimizer := FilterMuon(ours.parameters(), 0.01), 1)
    train(stock, torch.optim.AdamW(stock.parameters(), 0.01), 1)
    assert torch.equal(ours.bias, stock.bias)
    assert not torch.allclose(ours.weight, stock.weight)
    assert torch.equal(ours.weight.grad, stock.weight.grad)
    assert train(ours, optimizer, 30) < first / 10


def test_it_resumes():
    layer = torch.nn.Conv2d(3, 4, 3)
    train(layer, optimizer := FilterMuon(layer.parameters(), 0.01), 2)
    twin = copy.deepcopy(layer)
    resumed = FilterMuon(twin.parameters())
    resumed.load_state_dict(copy.deepcopy(optimizer.state_dict()))
    assert train(twin, resumed, 3) == train(layer, optimizer, 3)
