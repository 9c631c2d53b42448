import pytest
import torch
from helpers import randn, relative_error
from hypothesis import given
from hypothesis import strategies as st

from equiplug import nn
from equiplug.ops.library import kernels

SIDES = st.sampled_from([1, 3, 8, 17, 64, 90, 200, 410])


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@given(
    rows=st.integers(0, 70),
    shapes=st.lists(st.tuples(st.sampled_from([1, 3]), SIDES, SIDES), min_size=1, max_size=3),
    transposed=st.booleans(),
)
def test_is_a_block_diagonal_product(dtype, rows, shapes, transposed):
    blocks = [randn(*shape, dtype=dtype) for shape in shapes]
    blocks = [block.mT.contiguous().mT if transposed else block for block in blocks]
    whole = torch.block_diag(*(matrix for block in blocks for matrix in block))
    source = randn(rows, len(whole) + 5, dtype=dtype)[:, 5:]
    target = torch.full((rows, whole.shape[1] + 2), torch.nan, dtype=dtype)
    kernels().mix(source, [block.squeeze(0) for block in blocks], target[:, 1:-1])
    assert target[:, [0, -1]].isnan().all()
    assert not rows or relative_error(target[:, 1:-1], source @ whole) < 1e-5

    totals = [torch.ones_like(block) for block in blocks]
    kernels().mix_backward(source, target[:, 1:-1], totals)
    found = torch.block_diag(*(matrix for total in totals for matrix in total))
    assert relative_error(found, (source.T @ target[:, 1:-1] + 1) * (whole != 0)) < 1e-5


LAYERS = {
    "lifting": (lambda: nn.CEConv2d(1, 3, 3, 4, 3), (3,)),
    "dense": (lambda: nn.CEConv2d(3, 3, 2, 2, 3), (2, 3)),
    "winograd": (lambda: nn.CEConv2d(3, 3, 48, 48, 3), (48, 3)),
    "clifford": (lambda: nn.CliffordConv2d(2, 3, 3), (2, 2)),
    "steerable": (lambda: nn.SteerableCliffordConv2d(2, 3, 3), (2, 2)),
    "group": (lambda: nn.SteerableGroupConv2d(2, 3, 3, orientations=4), (2, 4)),
}


def swap_as_an_ema_hook_does(layer, other):
    for ours, theirs in zip(layer.parameters(), other.parameters(), strict=True):
        ours.data.copy_(theirs.data)


def take_a_step(layer, other):
    for ours, theirs in zip(layer.parameters(), other.parameters(), strict=True):
        ours.grad = (ours - theirs).detach()
    torch.optim.SGD(layer.parameters(), lr=1).step()


@pytest.mark.parametrize("name", LAYERS)
@pytest.mark.parametrize(
    "change",
    [swap_as_an_ema_hook_does, take_a_step, lambda a, b: a.load_state_dict(b.state_dict())],
)
def test_kept_filters_are_never_stale(name, change):
    build, shape = LAYERS[name]
    layer, other, x = build().eval(), build().eval(), torch.randn(2, *shape, 20, 20)
    with torch.no_grad():
        before = layer(x)
        assert torch.equal(layer(x), before)
        change(layer, other)
        assert relative_error(layer(x), other(x)) < 1e-3 < relative_error(before, other(x))
        assert layer.double()(x.double()).dtype == torch.float64


@pytest.mark.parametrize("name", LAYERS)
def test_frozen_layer_passes_gradients_after_inference_mode(name):
    build, shape = LAYERS[name]
    layer, x = build().requires_grad_(False), torch.randn(2, *shape, 20, 20)
    with torch.inference_mode():
        layer(x)
    layer(x.requires_grad_()).sum().backward()
    assert x.grad.any()
