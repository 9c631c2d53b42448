import math
from functools import partial

import pytest
import torch
from helpers import LAYOUTS, assert_same_function, randn, relative_error

from equiplug.ops import OrientationPool, orientation_pool
from equiplug.ops.orientation import orientation_pool_reference
from equiplug.ops.polar import probe_angles

refinements = pytest.mark.parametrize("planes", [1, 2], ids=["parabola", "clifford"])


def vector_probes(planes, bins=16):
    """For a vector, conv0 is the dot product with a probe and conv2 the cross product."""
    cos, sin = probe_angles(bins).cos(), probe_angles(bins).sin()
    return torch.stack([torch.stack([cos, sin], 1), torch.stack([-sin, cos], 1)])[:planes]


@refinements
@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("channels", "bins"), [(11, 16), (1, 4), (8, 64)])
def test_matches_reference(planes, layout, dtype, channels, bins, device):
    probes = randn(planes, bins, 5, device=device, dtype=dtype)
    x = LAYOUTS[layout](randn(2, channels, 5, 3, 13, device=device, dtype=dtype))
    pair = (partial(f, probes=probes) for f in (orientation_pool, orientation_pool_reference))
    assert_same_function(*pair, x)


@refinements
def test_gradient_is_the_true_one(planes):
    x = randn(1, 4, 5, 2, 2).requires_grad_()
    assert torch.autograd.gradcheck(partial(orientation_pool, probes=randn(planes, 16, 5)), x)


@pytest.mark.parametrize(("planes", "error"), [(1, 2e-3), (2, 1e-12)], ids=["parabola", "clifford"])
def test_finds_the_angle_between_probes(planes, error, device):
    angles = torch.linspace(-3.1, 3.1, 201, dtype=torch.float64, device=device)
    x = torch.stack([angles.cos(), angles.sin()]).view(1, 1, 2, 1, -1)
    along_x, along_y = OrientationPool(vector_probes(planes))(x)[0, 0, :, 0]
    assert (torch.atan2(along_y, along_x) - angles).abs().max() < error


def test_length_is_the_winners_lead(device):
    responses = torch.full((1, 1, 8, 1, 3), -1.0, dtype=torch.float64)
    responses[0, 0, 2, 0] = 5  # the winner points down
    responses[0, 0, 5, 0] = torch.tensor([-0.5, 2, 5])  # no rival, a weak one, a tie
    out = orientation_pool(responses.to(device), torch.eye(8, device=device)[None])
    assert out[0, 0, 1, 0].tolist() == pytest.approx([5, 5 - 1.01 * 2, 0])
    assert out[0, 0, 0, 0].tolist() == pytest.approx([0, 0, 0])


@refinements
@pytest.mark.parametrize("pool", [orientation_pool, orientation_pool_reference])
@pytest.mark.parametrize("scale", [0, 1e-40, 1e-25, 1e-17])
def test_vanishing_input_has_finite_gradients(planes, pool, scale, device):
    x = (randn(1, 9, 2, 3, 3, device=device, dtype=torch.float32) * scale).requires_grad_()
    out = pool(x, vector_probes(planes).to(device))
    out.backward(torch.randn_like(out))
    assert out.abs().max() <= 10 * scale
    assert x.grad.abs().max() < 100


@refinements
def test_nan_is_not_hidden(planes, device):
    x = torch.full((1, 9, 2, 1, 1), math.nan, device=device)
    assert orientation_pool(x, vector_probes(planes).to(device)).isnan().all()


@refinements
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_is_computed_in_float32(planes, dtype, device):
    probes = vector_probes(planes).to(device)
    x = LAYOUTS["pixel_major"](randn(2, 9, 2, 4, 5, device=device).to(dtype)).requires_grad_()
    out, exact = orientation_pool(x, probes), orientation_pool_reference(x.double(), probes)
    assert out.dtype == dtype
    assert relative_error(out, exact) < 4e-3
    assert relative_error(*(torch.autograd.grad(y.sum(), x)[0] for y in (out, exact))) < 1e-2
