"""The kernels of VectorBatchNorm2d and of upsample equal their references."""

import pytest
import torch
from helpers import LAYOUTS, assert_same_function, randn, relative_error

from equiplug.nn.grid import upsample
from equiplug.ops.library import definitions
from equiplug.ops.vector_norm import vector_norm

CASES = [
    (1, "sliced", torch.float64),
    (9, "contiguous", torch.float32),
    (16, "pixel_major", torch.float64),
]
each_case = pytest.mark.parametrize(("channels", "layout", "dtype"), CASES)


@each_case
def test_vector_norm(channels, layout, dtype, device):
    x = LAYOUTS[layout](randn(3, channels, 2, 5, 11, device=device, dtype=dtype))
    weight = randn(channels, device=device, dtype=dtype)

    def run(x, weight):
        return vector_norm(x, weight, 0.1)[0]

    assert_same_function(run, definitions()(run), x, weight)
    variance = x.square().sum(2).mean((0, 2, 3))
    assert relative_error(vector_norm(x, weight, 0.1)[1], variance) < 1e-6


@each_case
@pytest.mark.parametrize("size", [(8, 10), (7, 11), (9, 18), (4, 5), (2, 23)])
def test_upsample(channels, layout, dtype, size, device):
    x = LAYOUTS[layout](randn(2, channels, 2 + channels % 2, 4, 5, device=device, dtype=dtype))

    def run(x):
        return upsample(x, size)

    assert_same_function(run, definitions()(run), x)
