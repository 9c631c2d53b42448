"""Our layers under what torch offers for any module."""

import copy
import pickle

import pytest
import torch
from helpers import cosine, relative_error
from torch.utils.checkpoint import checkpoint

from equiplug import nn
from equiplug.ops.library import definitions


def color():
    return torch.nn.Sequential(
        nn.CEConv2d(1, 3, 3, 8, 3),
        nn.GroupBatchNorm2d(8),
        nn.CEConv2d(3, 3, 8, 8, 3),
        nn.GroupMaxPool2d(2),
        nn.GroupCosetMaxPool(),
    )


def steerable():
    return torch.nn.Sequential(
        nn.SteerableLiftingConv2d(3, 4, 4, 1, orientations=8, stride=2),
        nn.SteerableGroupConv2d(4, 4, 3, 1, orientations=8),
        nn.CliffordOrientationPool(4, 4, orientations=8),
        nn.VectorBatchNorm2d(4),
        nn.SteerableCliffordConv2d(4, 4, 3, 1),
        nn.VectorAvgPool2d(2),
    )


def bilinear():
    return torch.nn.Sequential(
        nn.ImageGradient(), nn.CliffordConv2d(3, 4, 3), nn.VectorReLU(4), nn.RotConv2d(4, 4, 3)
    )


@pytest.fixture(params=[color, steerable, bilinear])
def network(request, device):
    return request.param().to(device)


@pytest.fixture
def images(device):
    return torch.randn(2, 3, 13, 12).to(device)


def results(network, images, run=None):
    """The output, and the gradient of the first weight."""
    out = (run or network)(images)
    return out, torch.autograd.grad(out.float().sin().sum(), next(network.parameters()))[0]


def assert_same(found, expected, tolerance=1e-4):
    for pair in zip(found, expected, strict=True):
        assert relative_error(*pair) < tolerance


@pytest.mark.parametrize("build", [color, steerable, bilinear])
def test_runs_on_meta_tensors(build):
    """They hold no values, so nothing in either pass depends on data or waits for a device."""
    images = torch.randn(2, 3, 13, 12)
    found, expected = results(build().to("meta"), images.to("meta")), results(build(), images)
    assert [x.shape for x in found] == [x.shape for x in expected]


def test_compiles_to_one_graph(network, images):
    torch._dynamo.reset()
    compiled = torch.compile(network, fullgraph=True, backend="aot_eager")
    assert_same(results(network, images, compiled), results(network, images))


@pytest.mark.parametrize(
    ("build", "components"),
    [
        (lambda: nn.CEConv2d(3, 3, 32, 32, 3, padding=1), 3),
        (lambda: nn.SteerableGroupConv2d(32, 8, 4, 1, 8, stride=2), 8),
        (lambda: nn.RotConv2d(32, 8, 6), 2),
        (lambda: nn.SteerableCliffordConv2d(32, 8, 6), 2),
    ],
)
def test_a_compiled_convolution_is_our_operator_at_any_size(build, components):
    torch._dynamo.reset()
    layer, calls = build(), []

    def backend(graph, inputs):
        calls.extend(str(node.target) for node in graph.graph.nodes)
        return torch._dynamo.lookup_backend("aot_eager")(graph, inputs)

    compiled = torch.compile(layer, fullgraph=True, backend=backend)
    for side in (9, 12, 15):
        x = torch.randn(2, 32, components, side, 11)
        found = results(layer, x, compiled)  # first, so that the operator builds the tables
        with definitions():
            assert_same(found, results(layer, x))
    with torch.no_grad():
        for _ in range(2):  # The second time, the kept filters are out of date.
            assert_same([compiled(x)], [layer(x)])
            layer.weight.data *= 2
    assert calls.count("equiplug_graph.conv") == 3  # one size, any size, and no gradient
    assert "equiplug" not in str(torch.export.export(layer, (x,)).graph)


def test_compiles_without_gradients(images):
    network = bilinear().to(images.device).requires_grad_(False)
    compiled = torch.compile(network, fullgraph=True, backend="eager")
    assert_same([compiled(images)], [network(images)])


def test_the_default_compiler_lowers_ceconv(images):
    network = color().to(images.device)
    torch._dynamo.reset()
    assert_same(
        results(network, images, torch.compile(network, fullgraph=True)), results(network, images)
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast(network, images, dtype):
    expected, expected_grad = results(network, images)
    with torch.autocast(images.device.type, dtype):
        out, grad = results(network, images)
    assert (out - expected).abs().median() < 0.03 * expected.abs().mean()
    assert cosine(grad, expected_grad) > 0.9


def test_gradient_penalty_under_autocast(network, images):
    with torch.autocast(images.device.type, torch.bfloat16):
        total = network(images.requires_grad_()).float().sum()
    (differentiable,) = torch.autograd.grad(total, images, create_graph=True)
    (ordinary,) = torch.autograd.grad(total, images)
    assert differentiable.requires_grad
    assert (differentiable - ordinary).abs().median() < 0.1 * ordinary.abs().mean()


@pytest.mark.parametrize("twin", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_work_and_carry_no_kept_filters(network, images, twin):
    keys, size = list(network.state_dict()), len(pickle.dumps(network))
    with torch.no_grad():
        expected = network.eval()(images)
        assert torch.equal(twin(network)(images), expected)
    assert list(network.state_dict()) == keys
    assert len(pickle.dumps(network)) < size + 1000


@pytest.mark.parametrize("reentrant", [False, True])
def test_gradient_checkpointing(network, images, reentrant):
    _, expected = results(network, images)
    checkpoint(network, images.requires_grad_(), use_reentrant=reentrant).sin().sum().backward()
    assert relative_error(next(network.parameters()).grad, expected) < 1e-5
