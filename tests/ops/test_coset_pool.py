from functools import partial

import pytest
import torch
from helpers import LAYOUTS, assert_same_function, randn, relative_error

from equiplug.ops import coset_avg_pool, coset_max_pool
from equiplug.ops.coset_pool import coset_pool_reference

pools = pytest.mark.parametrize(
    ("pool", "maximum"), [(coset_max_pool, True), (coset_avg_pool, False)]
)


@pools
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize("shape", [(2, 11, 3, 5, 13), (1, 1, 1, 1, 1), (3, 64, 6, 17, 9)])
def test_matches_reference(pool, maximum, layout, dtype, shape, device):
    x = LAYOUTS[layout](randn(*shape, device=device, dtype=dtype))
    assert_same_function(pool, partial(coset_pool_reference, maximum=maximum), x)


def test_ties_share_the_gradient(device):
    x = torch.zeros(1, 9, 4, 2, 3, device=device)
    x[:, :, 0] = -1
    coset_max_pool(x.requires_grad_()).sum().backward()
    assert x.grad[0, 8, :, 1, 2].tolist() == pytest.approx([0, 1 / 3, 1 / 3, 1 / 3])


@pytest.mark.parametrize("slice_", range(3))
def test_nan_is_not_hidden(slice_, device):
    x = randn(1, 2, 3, 4, 9, device=device)
    x[:, :, slice_] = torch.nan
    assert coset_max_pool(x).isnan().all()


@pools
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision(pool, maximum, dtype, device):
    x = randn(2, 9, 3, 4, 11, device=device).to(dtype)
    assert pool(x).dtype == dtype
    assert relative_error(pool(x), coset_pool_reference(x.double(), maximum)) < 4e-3
