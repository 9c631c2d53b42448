from functools import partial

import pytest
import torch
from helpers import LAYOUTS, assert_same_function, randn, relative_error
from hypothesis import given
from hypothesis import strategies as st

from equiplug.ops import GroupFourierAnalysis, GroupFourierSynthesis, analyse, synthesise
from equiplug.ops.fourier import FILTERS, fourier_tables, product_count
from equiplug.ops.transform import analyse_reference, synthesise_reference


def assert_both_match(x, basis, stride, layout):
    features = randn(*analyse_reference(x, basis, stride).shape, device=x.device, dtype=x.dtype)
    for fast, reference, given_ in [
        (analyse, analyse_reference, x),
        (synthesise, synthesise_reference, features),
    ]:
        pair = (partial(f, basis=basis, stride=stride) for f in (fast, reference))
        assert_same_function(*pair, LAYOUTS[layout](given_))


def sparse_basis(features, components, size, device="cpu"):
    basis = randn(features, components, size, size) * (
        torch.rand(features, components, size, size) < 0.6
    )
    basis[0, 0, 0, 0] = 1
    return basis.to(device)


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(
    ("channels", "size", "stride"), [(1, 3, 1), (13, 1, 1), (20, 4, 2), (8, 2, 3)]
)
def test_matches_reference(layout, dtype, channels, size, stride, device):
    x = randn(2, channels, 3, 9, 14, device=device, dtype=dtype)
    assert_both_match(x, sparse_basis(5, 3, size, device), stride, layout)


@given(
    shape=st.tuples(*(st.integers(1, most) for most in (3, 20, 4, 8, 20))),
    size=st.integers(1, 4),
    stride=st.integers(1, 3),
    layout=st.sampled_from(list(LAYOUTS)),
)
def test_matches_definition_on_any_shape(shape, size, stride, layout):
    assert_both_match(
        randn(*shape), sparse_basis(3, shape[2], min(size, *shape[3:])), stride, layout
    )


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("stride", [1, 2, 4])
def test_half_precision_runs_the_kernels_that_the_gpu_runs(dtype, stride, device):
    basis = sparse_basis(5, 2, 3, device)
    x = randn(2, 3, 2, 8, 10, device=device).to(dtype).requires_grad_()
    features = analyse(x, basis, stride)
    exact = analyse_reference(x.double(), basis, stride)
    assert features.dtype == dtype
    assert relative_error(features, exact) < 4e-3
    grad = torch.randn_like(features)
    grads = (torch.autograd.grad(y, x, grad.to(y.dtype))[0] for y in (features, exact))
    assert relative_error(*grads) < 4e-3


def test_second_derivative():
    basis = sparse_basis(2, 2, 2)
    x = randn(1, 2, 2, 3, 3).requires_grad_()
    assert torch.autograd.gradgradcheck(lambda x: analyse(x, basis).square(), x)


@pytest.mark.parametrize(
    ("n", "products"), [(1, 1), (2, 2), (3, 4), (4, 5), (5, 7), (6, 8), (8, 11)]
)
def test_fourier_basis_diagonalises_the_group_convolution(n, products, device):
    x, w = randn(2, 9, n, 3, 5, device=device), randn(n, device=device)
    factors = GroupFourierAnalysis()(x)
    assert factors.shape[2] == product_count(n) == products
    filters = fourier_tables(n)[FILTERS].to(device) @ w
    circulant = torch.stack([w.roll(g) for g in range(n)])
    expected = torch.einsum("og,ncghw->ncohw", circulant, x)
    assert (
        relative_error(GroupFourierSynthesis(n)(factors * filters.view(-1, 1, 1)), expected) < 1e-12
    )
