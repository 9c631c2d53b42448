"""Clifford orientation pooling: from a filter's response at every angle to one vector.

``probes`` is a (1 or 2, bins, J) table. ``probes[0, b]`` turns a site's J coefficients into
conv0, the response of the filter turned by ``b / bins`` of a full turn. The probe with the
largest conv0 wins, and its angle, refined, is the vector's direction:

- with one plane, by the vertex of the parabola through the winner and its two neighbours;
- with two, ``probes[1]`` gives conv2, and the Clifford step adds ``atan2(conv2, conv0)``.

The vector's length is the winner's conv0 less its rival's. The rival is the largest conv0 after
a discount of ``1 - max(cos, 0)`` on each probe's angle to the vector, so in full from a quarter
turn away. On a flat or symmetric patch the two tie, any choice of direction would break the
symmetry, and the vector is zero. Where two distant probes trade places the vector passes
through zero instead of jumping, so rounding cannot flip it and its gradient describes it.
"""

import math
from typing import Any

import torch
from torch import Tensor, nn
from torch.autograd.function import Function, once_differentiable

from .checks import check_device, check_tensor
from .constants import as_table, constant, table_dtype
from .layout import laid_out_like, same_sites
from .library import has_kernels, kernels

MAX_BINS = 64
#: A little over one, so that a tie that rounding has upset still gives exactly zero.
RIVAL_WEIGHT = 1.01
_STATE_SIZE = 6  # the length of `State` in csrc/orientation_pool.h


def probe_angles(bins: int) -> Tensor:
    return torch.arange(bins, dtype=torch.float64) * (2 * math.pi / bins)


def _directions(bins: int) -> Tensor:
    return torch.stack([probe_angles(bins).cos(), probe_angles(bins).sin()], dim=1)


def orientation_pool_definition(x: Tensor, probes: Tensor) -> Tensor:
    bins, real = probes.shape[1], table_dtype(x.dtype)
    tiny = 1e-150 if real == torch.float64 else 1e-18  # whose square does not underflow
    conv0, *conv2 = torch.einsum("pbj,ncjhw->pncbhw", probes.to(real), x.to(real))
    best, winner = conv0.max(dim=2, keepdim=True)

    if conv2:
        offset = torch.atan2(conv2[0].gather(2, winner), best.masked_fill(best <= tiny, 1))
    else:
        before, after = (conv0.gather(2, (winner + step) % bins) for step in (-1, 1))
        curvature = (best - before) + (best - after)
        offset = (after - before) / curvature.masked_fill(curvature <= tiny, math.inf)
        offset = offset * (math.pi / bins)
    angles = constant(probe_angles, bins, like=x)
    angle = angles[winner] + offset

    discount = 1 - (angles.view(-1, 1, 1) - angle).cos().relu()
    rival = (discount * conv0).max(dim=2, keepdim=True).values.relu()
    lead = best - RIVAL_WEIGHT * rival
    length = lead.masked_fill(lead <= tiny, 0)
    return (length * torch.cat([angle.cos(), angle.sin()], dim=2)).to(x.dtype)


def new_state(out: Tensor) -> Tensor:
    """Room for what the backward pass keeps of each vector in ``out``."""
    return same_sites(out, _STATE_SIZE, table_dtype(out.dtype))


def pool_into(out: Tensor, state: Tensor | None, x: Tensor, probes: Tensor) -> None:
    directions = constant(_directions, probes.shape[1], like=x)
    kernels().orientation_pool(x, probes, directions, RIVAL_WEIGHT, out, state)


def pool_gradient_into(
    grad_x: Tensor, grad: Tensor, out: Tensor, state: Tensor, probes: Tensor
) -> Tensor:
    kernels().orientation_pool_backward(laid_out_like(grad, out), out, state, probes, grad_x)
    return grad_x


class _OrientationPool(Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, probes: Tensor, training: bool) -> Tensor:
        out = same_sites(x, 2)
        state = new_state(out) if training else None
        pool_into(out, state, x, probes)
        ctx.save_for_backward(out, state, probes)
        return out

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, None, None]:
        out, state, probes = ctx.saved_tensors
        grad_x = same_sites(out, probes.shape[2])
        return pool_gradient_into(grad_x, grad, out, state, probes), None, None


def check_bins(bins: int) -> None:
    if not isinstance(bins, int) or bins % 4 or not 0 < bins <= MAX_BINS:
        raise ValueError(
            f"bins must be a multiple of 4, so that a quarter turn maps probes to probes, "
            f"and at most {MAX_BINS}, not {bins!r}"
        )


def orientation_pool(x: Tensor, probes: Tensor) -> Tensor:
    """(N, C, J, H, W) coefficients to (N, C, 2, H, W) vectors, as described above."""
    check_tensor(probes, "probes", "1 or 2", "bins", "J")
    if len(probes) not in (1, 2) or probes.requires_grad:
        raise ValueError("probes must be a constant table with one plane (conv0) or two (conv2)")
    check_bins(probes.shape[1])
    check_tensor(x, "x", "N", "C", probes.shape[2], "H", "W")
    check_device(probes, "probes", x, "x")
    if not has_kernels(x):
        return orientation_pool_definition(x, probes)
    training = torch.is_grad_enabled() and x.requires_grad
    return _OrientationPool.apply(x, as_table(probes, x), training)


class OrientationPool(nn.Module):
    """:func:`orientation_pool` with a fixed table, which keeps its precision through casts."""

    def __init__(self, probes: Tensor) -> None:
        super().__init__()
        self.probes = probes

    def forward(self, x: Tensor) -> Tensor:
        check_tensor(x, "x", "N", "C", self.probes.shape[-1], "H", "W")
        return orientation_pool(x, self.probes.to(x.device))
