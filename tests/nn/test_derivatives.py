"""Every kind of derivative of every layer and op has the reference implementation's value."""

import inspect
from functools import partial

import pytest
import torch
from helpers import randn, relative_error
from torch import func
from torch.autograd import forward_ad
from torch.utils.checkpoint import checkpoint

from equiplug import nn, ops
from equiplug.nn.plain import WinogradConv2d, use_winograd
from equiplug.ops import constants, torch_internals
from equiplug.ops.fused.winograd import Winograd
from equiplug.ops.group_conv import Fourier
from equiplug.ops.library import definitions, has_kernels


class Function(torch.nn.Module):
    def __init__(self, function, *arguments):
        super().__init__()
        self.function, self.arguments = function, arguments

    def forward(self, x):
        return self.function(x, *self.arguments)


def stock_convolution():
    use_winograd(conv := torch.nn.Conv2d(3, 4, 3, padding=1))
    return conv


VECTORS, SLICES, IMAGE = (3, 2, 6, 7), (3, 4, 6, 7), (3, 6, 7)
#: Each layer with the shape of one input, and the form of convolution that it is made to take.
CASES = {
    "lifting": (lambda: nn.CEConv2d(1, 3, 3, 4, 3), IMAGE),
    "dense": (lambda: nn.CEConv2d(4, 4, 3, 2, 3), SLICES),
    "winograd": (lambda: nn.CEConv2d(4, 4, 3, 2, 3, padding=1), SLICES, Winograd(4, 3, 1, 1)),
    "strided": (lambda: nn.CEConv2d(4, 4, 3, 2, 3, False, 2), SLICES, Winograd(1, 3, 2, 0)),
    "fourier": (lambda: nn.CEConv2d(4, 4, 3, 2, 3), SLICES, Fourier(((1, 1), (0, 0), (1, 1)))),
    "stock": (stock_convolution, IMAGE, Winograd(2, 3, 1, 1)),
    "clifford": (lambda: nn.CliffordConv2d(3, 4, 3, 1), VECTORS),
    "rotconv": (lambda: nn.RotConv2d(3, 4, 3, stride=5), VECTORS),
    "steerable": (lambda: nn.SteerableCliffordConv2d(3, 4, 3, 1, stride=2), VECTORS),
    "scalars": (lambda: nn.SteerableCliffordConv2d(3, 4, 3, in_frequency=0), IMAGE),
    "steerable_lifting": (lambda: nn.SteerableLiftingConv2d(3, 2, 3, orientations=4), IMAGE),
    "group": (lambda: nn.SteerableGroupConv2d(3, 2, 3, 1, 4, stride=2), SLICES),
    "clifford_pool": (lambda: nn.CliffordOrientationPool(3, 4, 4, "clifford"), SLICES),
    "max_orientation": (nn.MaxOrientationPool, SLICES),
    "coset_max": (nn.GroupCosetMaxPool, SLICES),
    "coset_avg": (nn.GroupCosetAvgPool, SLICES),
    "group_norm": (lambda: nn.GroupBatchNorm2d(3), SLICES),
    "group_pool": (lambda: nn.GroupMaxPool2d(2), SLICES),
    "gradient": (nn.ImageGradient, IMAGE),
    "vector_norm": (lambda: nn.VectorBatchNorm2d(3), VECTORS),
    "magnitude_norm": (lambda: nn.MagnitudeBatchNorm2d(3), VECTORS),
    "window_norm": (lambda: nn.WindowNorm2d(3), VECTORS),
    "relu": (lambda: nn.VectorReLU(3, 0.7), VECTORS),
    "dropout": (nn.VectorDropout, VECTORS),
    "vector_max": (lambda: nn.VectorMaxPool2d(3, 2), VECTORS),
    "vector_avg": (lambda: nn.VectorAvgPool2d(2), VECTORS),
    "lengths": (lambda: Function(nn.vector_lengths), VECTORS),
    "fourier_analysis": (ops.GroupFourierAnalysis, SLICES),
    "fourier_synthesis": (lambda: ops.GroupFourierSynthesis(3), SLICES),
    "orientation": (lambda: ops.OrientationPool(randn(1, 8, 4)), SLICES),
    "analyse": (lambda: Function(ops.analyse, randn(3, 4, 2, 2), 2), SLICES),
    "synthesise": (lambda: Function(ops.synthesise, randn(4, 3, 2, 2), 2), SLICES),
}


@pytest.fixture(params=CASES)
def case(request, monkeypatch):
    """A layer in eval mode that has cached its filters, as a function of input and weights."""
    build, shape, *form = CASES[request.param]
    if form:  # These sizes are too small for the estimate to choose a fast form.
        monkeypatch.setattr("equiplug.ops.group_conv._ranked", lambda *_: form)
    layer, x = build().double().eval(), randn(2, *shape).movedim(1, -1).contiguous().movedim(-1, 1)
    with torch.no_grad():
        layer(x)
    names = [name for name, _ in layer.named_parameters()]

    def run(x, *weights):
        return func.functional_call(layer, dict(zip(names, weights, strict=True)), x)

    return run, (x, *(weight.detach() for weight in layer.parameters()))


def like(tensors):
    """Directions that are the same on every call."""
    generator = torch.Generator().manual_seed(1)
    return tuple(torch.randn(t.shape, dtype=t.dtype, generator=generator) for t in tensors)


def leaves(tensors):
    return [t.detach().requires_grad_() for t in tensors]


def loss(run, *inputs):
    return run(*inputs).sin().sum()


def gradients(run, inputs, create_graph=False):
    return torch.autograd.grad(loss(run, *inputs), inputs, create_graph=create_graph)


def assert_close(found, expected):
    for pair in zip(found, expected, strict=True):
        assert relative_error(*pair) < 1e-9


def hessian_vector_product(run, inputs):
    inputs = leaves(inputs)
    return torch.autograd.grad(gradients(run, inputs, True), inputs, like(inputs))


def input_gradient_penalty(run, inputs):
    """The loss is linear, so no graph comes in with the gradient of the output."""
    x, *weights = leaves(inputs)
    out = run(x.sin(), *weights)
    (grad,) = torch.autograd.grad(out, x, like([out]), create_graph=True)
    return torch.autograd.grad(grad.square().sum(), [x, *weights[:1]])


def maml(run, inputs):
    inputs = leaves(inputs)
    steps = zip(inputs, gradients(run, inputs, True), strict=True)
    return torch.autograd.grad(loss(run, *(t - 0.01 * grad for t, grad in steps)), inputs)


def frozen_weights(run, inputs):
    return hessian_vector_product(lambda x: run(x, *inputs[1:]), inputs[:1])


def checkpointed(run, inputs):
    return hessian_vector_product(partial(checkpoint, run, use_reentrant=False), inputs)


def batched_gradients(run, inputs):
    out = run(*(inputs := leaves(inputs)))
    grads = torch.stack(like([out, out]))
    by_autograd = partial(torch.autograd.grad, out, inputs, retain_graph=True)
    return *by_autograd(grads, is_grads_batched=True), *func.vmap(by_autograd)(grads)


@pytest.mark.parametrize(
    "derivative",
    [
        hessian_vector_product,
        input_gradient_penalty,
        maml,
        frozen_weights,
        checkpointed,
        batched_gradients,
    ],
)
def test_reverse_mode_matches_the_reference(case, derivative):
    assert_close(derivative(*case), definitions()(derivative)(*case))


def test_forward_mode_is_the_transpose_of_the_kernels_gradient(case):
    """Each input carries a tangent alone: a weight's must not be lost to the cached filters."""
    run, inputs = case
    for i, grad in enumerate(gradients(run, leaves(inputs))):

        def of_one(value, i=i):
            return loss(run, *inputs[:i], value, *inputs[i + 1 :])

        (direction,) = like([grad])
        with torch.no_grad(), forward_ad.dual_level():
            dual = forward_ad.unpack_dual(of_one(forward_ad.make_dual(inputs[i], direction)))
        found = dual.tangent, func.jvp(of_one, (inputs[i],), (direction,))[1]
        assert_close(found, [(grad * direction).sum()] * 2)


def test_func_gives_gradients_for_each_sample(case):
    run, (x, *weights) = case
    grad = func.grad(partial(loss, run), argnums=tuple(range(1 + len(weights))))
    found = func.vmap(grad, in_dims=(0, *[None] * len(weights)))(x[:, None], *weights)
    expected = [gradients(run, leaves([sample, *weights])) for sample in x[:, None]]
    assert_close(found, map(torch.stack, zip(*expected, strict=True)))


def test_vmap_runs_an_ensemble(case):
    run, inputs = case
    members = inputs, [0.5 * t for t in inputs]
    found = func.vmap(run)(*map(torch.stack, zip(*members, strict=True)))
    assert_close(found, [run(*member) for member in members])


def test_a_hessian_vector_product_is_the_change_of_the_kernels_gradient(case, request):
    run, inputs = case
    directions, found = like(inputs), hessian_vector_product(run, inputs)
    if request.node.callspec.id == "clifford":  # Its gradient is not that of its values.
        grad = func.grad(partial(loss, run), argnums=(0, 1))
        return assert_close(found, func.vjp(grad, *inputs)[1](directions))
    after, before = (
        gradients(run, leaves(t + step * d for t, d in zip(inputs, directions, strict=True)))
        for step in (1e-6, -1e-6)
    )
    for product, a, b in zip(found, after, before, strict=True):
        assert relative_error(product, (a - b) / 2e-6) < 1e-5


def test_the_cases_cover_every_public_layer():
    public = [getattr(package, name) for package in (nn, ops) for name in package.__all__]
    covered = {type(build()) for build, *_ in CASES.values()}
    layers = {x for x in public if inspect.isclass(x) and issubclass(x, torch.nn.Module)}
    assert covered - {Function} == {*layers, WinogradConv2d}


def test_second_derivatives_of_a_network_in_training_are_finite_on_blank_regions():
    network = torch.nn.Sequential(
        *(nn.ImageGradient(), nn.WindowNorm2d(3), nn.CliffordConv2d(1, 4, 3, 1)),
        *(nn.MagnitudeBatchNorm2d(4), nn.SteerableCliffordConv2d(4, 4, 3, 1)),
        *(nn.VectorBatchNorm2d(4), nn.VectorReLU(4), nn.VectorMaxPool2d(2)),
    ).double()
    x = randn(2, 1, 12, 12)
    x[0], x[1, :, :7] = 0, 0
    assert_close(*(f(network, [x]) for f in (frozen_weights, definitions()(frozen_weights))))


def test_tables_first_built_under_a_transform_are_plain_tensors():
    constants._cached.cache_clear()
    layer, x = nn.SteerableCliffordConv2d(1, 2, 3, in_frequency=0), torch.randn(1, 1, 3, 4)
    hessian = func.hessian(partial(loss, layer))(x)
    expected = torch.autograd.functional.hessian(partial(loss, layer), x, vectorize=True)
    assert relative_error(hessian, expected) < 1e-4
    assert constants.constant(type(layer.basis).probes, layer.basis, 16, like=x).data_ptr()


def test_torchs_private_names_still_tell_its_modes_apart():
    """If one has moved, the layers are right but never use their kernels or their fast checks."""
    assert has_kernels(torch.zeros(1))
    assert not torch_internals.is_autocast_enabled()
    with torch.autocast("cpu"):
        assert torch_internals.is_autocast_enabled()
