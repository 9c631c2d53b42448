"""Empty and all-zero inputs work; wrong ones raise, through the functions and the raw kernels."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch
from helpers import cosine

from equiplug import nn, ops
from equiplug.ops import constants
from equiplug.ops.fused.epilogue import OutputTransform
from equiplug.ops.fused.gemm import FilterTransform, Gemm
from equiplug.ops.fused.plan import Plan
from equiplug.ops.fused.stencil import stencil_of
from equiplug.ops.fused.windows import Windows
from equiplug.ops.library import definitions, kernels

BASIS, PROBES = torch.ones(4, 3, 2, 2), torch.ones(1, 16, 3).cumsum(1)
#: Each with a valid input shape, less the batch.
CALLS = {
    "coset_max": (lambda: nn.GroupCosetMaxPool(), (8, 3, 5, 5)),
    "coset_avg": (lambda: nn.GroupCosetAvgPool(), (8, 3, 5, 5)),
    "analysis": (lambda: ops.GroupFourierAnalysis(), (8, 3, 5, 5)),
    "synthesis": (lambda: ops.GroupFourierSynthesis(3), (8, 4, 5, 5)),
    "orientation": (lambda: ops.OrientationPool(PROBES), (8, 3, 5, 5)),
    "lifting": (lambda: nn.CEConv2d(1, 3, 3, 8, 3, bias=False), (3, 5, 5)),
    "dense": (lambda: nn.CEConv2d(3, 3, 2, 2, 3, bias=False), (2, 3, 5, 5)),
    "one_pixel_blocks": (lambda: nn.CEConv2d(3, 3, 24, 24, 3, bias=False), (24, 3, 5, 5)),
    "winograd": (lambda: nn.CEConv2d(3, 3, 48, 48, 3, bias=False), (48, 3, 21, 21)),
    "group_norm": (lambda: nn.GroupBatchNorm2d(8), (8, 3, 5, 5)),
    "group_pool": (lambda: nn.GroupMaxPool2d(2), (8, 3, 5, 5)),
    "steerable": (lambda: nn.SteerableCliffordConv2d(8, 4, 3), (8, 2, 5, 5)),
    "scalar": (lambda: nn.SteerableCliffordConv2d(1, 4, 2, stride=2, in_frequency=0), (1, 5, 5)),
    "clifford": (lambda: nn.CliffordConv2d(8, 4, 3), (8, 2, 5, 5)),
    "rotconv": (lambda: nn.RotConv2d(1, 8, 3), (1, 2, 5, 5)),
    "steerable_lifting": (lambda: nn.SteerableLiftingConv2d(1, 4, 3, orientations=8), (1, 5, 5)),
    "steerable_group": (lambda: nn.SteerableGroupConv2d(8, 4, 3, orientations=8), (8, 8, 5, 5)),
    "clifford_pool": (lambda: nn.CliffordOrientationPool(8, 4, 8), (8, 8, 5, 5)),
    "max_pool": (lambda: nn.MaxOrientationPool(), (8, 8, 5, 5)),
    "gradient": (lambda: nn.ImageGradient(), (3, 5, 5)),
    "magnitude_norm": (lambda: nn.MagnitudeBatchNorm2d(8), (8, 2, 5, 5)),
    "window_norm": (lambda: nn.WindowNorm2d(3), (8, 2, 5, 5)),
    "dropout": (lambda: nn.VectorDropout(), (8, 2, 5, 5)),
    "vector_norm": (lambda: nn.VectorBatchNorm2d(8), (8, 2, 5, 5)),
    "vector_relu": (lambda: nn.VectorReLU(8), (8, 2, 5, 5)),
    "vector_max": (lambda: nn.VectorMaxPool2d(2), (8, 2, 5, 5)),
    "vector_avg": (lambda: nn.VectorAvgPool2d(2), (8, 2, 5, 5)),
}
calls = pytest.mark.parametrize(("build", "shape"), CALLS.values(), ids=CALLS)


@calls
@pytest.mark.parametrize("batch", [0, 2], ids=["empty", "zeros"])
def test_nothing_in_gives_nothing_out(build, shape, batch, device):
    layer = build().to(device)
    x = torch.zeros(batch, *shape, device=device, requires_grad=True)
    out = layer(x)
    assert out.shape == (batch, *layer(torch.randn(1, *shape, device=device)).shape[1:])
    assert not out.any()
    grads = torch.autograd.grad(out.sum(), [x, *layer.parameters()])
    assert all(t.isfinite().all() for t in (*grads, *layer.buffers()))


@calls
def test_wrong_input_says_what_was_expected(build, shape):
    layer = build()
    with pytest.raises(ValueError, match=r"must have shape \(N, "):
        layer(torch.zeros(2, *shape[:-1]))
    with pytest.raises(TypeError, match=r"float32 or float64 tensor, not torch\.uint8"):
        layer(torch.zeros(2, *shape, dtype=torch.uint8))
    with pytest.raises(TypeError, match="not list"):
        layer([1.0])


@calls
def test_input_is_left_alone_and_output_may_be_modified(build, shape):
    x = torch.randn(2, *shape)
    original = x.clone()
    build()(x).relu_()
    assert torch.equal(x, original)


@pytest.mark.parametrize(
    "name",
    [
        "lifting",
        "one_pixel_blocks",
        "steerable",
        "clifford",
        "steerable_group",
        "vector_norm",
        "vector_relu",
    ],
)
def test_input_must_match_the_weights(name):
    build, shape = CALLS[name]
    with pytest.raises(TypeError, match=r"must be torch\.float32, like the layer's weight"):
        build()(torch.zeros(1, *shape, dtype=torch.float64))
    with pytest.raises(ValueError, match="must be on cpu, like the layer's weight, not meta"):
        build()(torch.zeros(1, *shape, device="meta"))
    with pytest.raises(ValueError, match=rf"must have shape \(N, {shape[0]}, "):
        build()(torch.zeros(1, shape[0] + 1, *shape[1:]))


@calls
def test_devices_without_kernels_use_the_reference(build, shape):
    expected = build()(torch.randn(2, *shape)).shape
    assert build().to("meta")(torch.empty(2, *shape, device="meta")).shape == expected


def epilogue(x, *step):
    kernels().epilogue(x, *step, x[:, :, :2], None)


def convolve(x, weight=None, blocks=None, bias=None, basis=BASIS):
    gemm = Gemm(FilterTransform([(1, 4, 1)], [torch.ones(4, 1)]), x)
    epilogue = OutputTransform(stencil_of(BASIS[:1, :, :1, :1], x))
    plan = Plan(Windows(stencil_of(basis, x)), gemm, epilogue, x, None)
    plan(x, torch.ones(5, 2, 1) if weight is None else weight, blocks, bias)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: ops.analyse(x, BASIS.to("meta")), "basis must be on cpu"),
        (lambda x: ops.analyse(x, BASIS, stride=0), "stride must be an integer"),
        (lambda x: ops.analyse(x[..., :1], BASIS), "at least 2x2 pixels"),
        (lambda x: ops.analyse(x, BASIS[..., :1]), r"basis must have shape \(F, G, 2, 2\)"),
        (lambda x: ops.analyse(x, BASIS.clone().requires_grad_()), "constant"),
        (lambda x: ops.synthesise(x, BASIS), r"features must have shape \(N, C, 4, H, W\)"),
        (lambda x: ops.group_fourier_synthesis(x, 3), r"\(N, C, 4, H, W\)"),
        (lambda x: ops.coset_max_pool(x[:, :, :0]), "at least one group element"),
        (lambda x: ops.orientation_pool(x, PROBES[:, :6]), "multiple of 4"),
        (lambda x: ops.orientation_pool(x, PROBES.repeat(1, 5, 1)), "at most 64"),
        (lambda x: ops.orientation_pool(x, PROBES.repeat(3, 1, 1)), "one plane"),
        (lambda x: ops.orientation_pool(x, PROBES.to("meta")), "probes must be on cpu"),
        (lambda x: kernels().coset_pool(x, True, x), r"out must have shape \[1, 2, 1, 4, 4\]"),
        (lambda x: kernels().coset_pool(x[0], True, x), r"must be \(N, C, G, H, W\)"),
        (lambda x: kernels().coset_pool(x, True, x[:, :, :1].double()), "dtype Float"),
        (lambda x: kernels().coset_pool_backward(x, None, x), "grad must have shape"),
        (
            lambda x: kernels().analyse(x, stencil_of(BASIS, x).tables, 2, 1, x),
            r"features must have shape \[1, 2, 4, 3, 3\]",
        ),
        (
            lambda x: kernels().synthesise(x, stencil_of(BASIS, x).tables, 2, 0, x),
            "stride must be positive",
        ),
        (
            lambda x: epilogue(x, "orientation_pool", [PROBES, x[0, 0, 0]], [1]),
            "directions must be",
        ),
        (lambda x: epilogue(x, "max_response", [x], [5]), "5 products for each"),
        (lambda x: epilogue(x, "clifford_step", [x], []), "takes 1 tables and 5 settings"),
        (lambda x: epilogue(x, "sum", [], []), "no epilogue is named sum"),
        (lambda x: kernels().epilogue_backward(x, x, x, "", [], [], x), "grad must have shape"),
        (lambda x: convolve(x[:, :1]), r"x must be \(N, 2, 3, H, W\)"),
        (lambda x: convolve(x[..., :1]), "fill a window"),
        (lambda x: convolve(x, weight=torch.ones(5, 2, 4)), r"weight must be \(C', C, 1\)"),
        (lambda x: convolve(x, blocks=torch.ones(3)), "matrices must have shape"),
        (lambda x: convolve(x, bias=torch.ones(3)), r"bias must have shape \[5\]"),
        (lambda x: convolve(x, basis=BASIS[:3]), "blocks do not fit the windows"),
        (lambda x: kernels().lengths(x, x), r"x must have shape \[1, 2, 2, 4, 4\]"),
        (lambda x: kernels().vector_max_pool(x[:, :, :2], [2, 2], 2, x), "out must have shape"),
        (
            lambda x: kernels().max_orientation_pool(x, x[0, 0, 0], 0, x[:, :, :2]),
            "directions must",
        ),
    ],
)
def test_wrong_arguments(call, message):
    with pytest.raises((ValueError, TypeError), match=message):
        call(torch.zeros(1, 2, 3, 4, 4))


@pytest.mark.parametrize("name", ["clifford", "rotconv", "steerable_lifting", "steerable_group"])
@pytest.mark.parametrize("autocast", [False, True], ids=["bfloat16", "autocast"])
def test_half_precision(name, autocast):
    build, shape = CALLS[name]
    layer, x = build(), torch.randn(4, *shape)
    expected = layer(x)
    (expected_grad,) = torch.autograd.grad(expected.square().sum(), layer.weight)
    if not autocast:
        layer, x = layer.bfloat16(), x.bfloat16()
    with torch.autocast("cpu", enabled=autocast):
        out = layer(x)
    out.float().square().sum().backward()
    assert out.dtype == torch.bfloat16
    assert (out - expected).abs().median() < 0.02 * expected.abs().mean()
    assert cosine(layer.weight.grad, expected_grad) > 0.95


@pytest.mark.parametrize("path", [contextlib.nullcontext, definitions])
def test_tables_made_in_inference_mode_serve_training(path):
    """The reference saves its tables for the backward pass, which inference tensors forbid."""
    constants._cached.cache_clear()
    layer, x = nn.SteerableCliffordConv2d(2, 2, 3, bins=20), torch.randn(1, 2, 2, 4, 4)
    with path():
        with torch.inference_mode():
            layer(x)
        layer(x.requires_grad_()).sum().backward()
    assert layer.weight.grad.any()


@pytest.mark.parametrize("name", ["winograd", "steerable", "steerable_group"])
@pytest.mark.parametrize("cached", [False, True])
def test_threads_can_share_a_layer(name, cached):
    build, shape = CALLS[name]
    layer, inputs = build().requires_grad_(not cached), torch.randn(16, 4, *shape)
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(layer, inputs))
    assert all(
        torch.allclose(out, layer(x), atol=1e-5) for out, x in zip(together, inputs, strict=True)
    )
