import copy

import pytest
import torch
from helpers import assert_same_function, randn, relative_error
from hypothesis import given
from hypothesis import strategies as st

from equiplug import nn
from equiplug.ops.filter_cache import FilterCache
from equiplug.ops.fused import plan as fused_conv
from equiplug.ops.fused.epilogue import OutputTransform
from equiplug.ops.fused.gemm import FilterTransform, Gemm
from equiplug.ops.fused.stencil import stencil_of
from equiplug.ops.fused.windows import Windows
from equiplug.ops.library import kernels

CHANNELS = st.sampled_from([1, 3, 5, 8, 17, 36, 64, 110])
SIDES = st.integers(1, 4)


def dense_blocks(entries, weight):
    """Each entry of each block in turn, from its own row of the table."""
    values = iter(torch.einsum("et,oct->eoc", entries.stages[0].to(weight), weight))
    return [
        torch.cat([torch.cat([next(values) for _ in range(j)]) for _ in range(f)], dim=1)
        for count, f, j in entries.blocks
        for _ in range(count)
    ]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@given(
    channels=st.tuples(CHANNELS, CHANNELS),
    blocks=st.lists(st.tuples(st.sampled_from([1, 3]), SIDES, SIDES), min_size=1, max_size=3),
    image=st.tuples(st.integers(1, 3), st.integers(3, 14), st.integers(3, 14)),
    window=st.tuples(st.integers(1, 3), st.integers(1, 3), st.integers(0, 2)),
    tile_sizes=st.sampled_from([(), (1, 1), (7, 2), (50, 3), (300, 1)]),
)
def test_any_blocks_on_any_tiles(dtype, channels, blocks, image, window, tile_sizes):
    (outputs, inputs), (size, stride, padding) = channels, window
    features, coefficients = (sum(block[0] * block[i] for block in blocks) for i in (1, 2))
    entries = FilterTransform(blocks, [randn(sum(n * f * j for n, f, j in blocks), 5)])
    x = randn(image[0], inputs, 2, *image[1:], dtype=dtype)
    windows = Windows(stencil_of(randn(features, 2, size, size), x), stride, padding)
    epilogue = OutputTransform(stencil_of(randn(coefficients, 3, 1, 1), x))

    def fast(x, weight, bias):
        return plan(x, *plan.gemm.filters(weight), bias)

    def reference(x, weight, bias):
        return fused_conv.fused_conv_reference(
            x, windows, dense_blocks(entries, weight), epilogue, bias
        )

    plan = fused_conv.Plan(windows, Gemm(entries, x), epilogue, x, reference)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(fused_conv, "TILE_SIZES", tile_sizes)
        parameters = randn(outputs, inputs, 5, dtype=dtype), randn(outputs, dtype=dtype)
        assert_same_function(fast, reference, x, *parameters)


LAYERS = {
    "lifting": (lambda: nn.CEConv2d(1, 3, 3, 4, 3), (3,)),
    "dense": (lambda: nn.CEConv2d(3, 3, 2, 2, 3, dilation=2), (2, 3)),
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


def test_filters_are_transformed_once_while_the_weights_stay():
    cache, weight, builds = FilterCache(), torch.randn(3), []

    def build(weight):
        builds.append(weight)
        return weight * 2

    assert cache.get(build, "key", weight) is cache.get(build, "key", weight)
    assert len(builds) == 1


@pytest.mark.skipif(torch.__version__ < "2.11", reason="older versions may lack the kernels")
def test_float32_products_use_onednn():
    """If torch moves these private kernels, the build falls back to BLAS, which is slower."""
    assert kernels().has_onednn_gemm()


@pytest.mark.parametrize("name", LAYERS)
def test_frozen_layer_passes_gradients_after_inference_mode(name):
    build, shape = LAYERS[name]
    layer, x = build().requires_grad_(False), torch.randn(2, *shape, 20, 20)
    with torch.inference_mode():
        layer(x)
    x.requires_grad_()
    grads = (torch.autograd.grad(m(x).square().sum(), x)[0] for m in (layer, copy.deepcopy(layer)))
    assert relative_error(*grads) < 1e-5


@pytest.mark.parametrize("name", LAYERS)
def test_each_gradient_alone_is_the_same(name):
    build, shape = LAYERS[name]
    layer, x = build(), torch.randn(2, *shape, 20, 20)
    leaves = [x.requires_grad_(), *layer.parameters()]
    together = torch.autograd.grad(layer(x).square().sum(), leaves)
    for leaf, expected in zip(leaves, together, strict=True):
        for other in leaves:
            other.requires_grad_(other is leaf)
        assert (
            relative_error(torch.autograd.grad(layer(x).square().sum(), leaf)[0], expected) < 1e-5
        )


def test_settings_that_change_later_are_honoured():
    x = torch.randn(1, 2, 2, 9, 9)
    changed, built = nn.CliffordConv2d(2, 3, 3), nn.CliffordConv2d(2, 3, 3, 1, 8, 2, threshold=1)
    built.load_state_dict(changed.state_dict())
    with torch.no_grad():
        changed(x)
        changed.padding, changed.bins, changed.stride, changed.threshold = 1, 8, 2, 1
        assert relative_error(changed(x), built(x)) == 0


def test_slices_that_come_as_a_batch_leave_as_one():
    batch = torch.randn(6, 10, 10, 32)
    out = nn.CEConv2d(3, 3, 32, 32, 3)(batch.unflatten(0, (2, 3)).permute(0, 4, 1, 2, 3))
    assert out.permute(0, 2, 3, 4, 1).is_contiguous()
