"""Clifford orientation pooling: from a filter's response at every angle to one vector.

``probes`` is a (1 or 2, bins, J) table. ``probes[0, b]`` maps a site's J coefficients to
conv0, the response of the filter rotated by ``b / bins`` of a circle. The probe with the
largest conv0 wins, and its angle, refined, is the vector's direction:

- with one plane, by the vertex of the parabola through the winner and its two neighbours;
- with two, ``probes[1]`` gives conv2, and the Clifford step adds ``atan2(conv2, conv0)``.

The vector's length is the winner's conv0 less its rival's. The rival is the largest conv0 after
a discount of ``1 - max(cos, 0)`` on each probe's angle to the vector, so it counts in full from
90° away. On a flat or symmetric patch the two tie, any choice of direction would break the
symmetry, and the vector is zero. Where two distant probes trade places the vector passes
through zero instead of jumping, so rounding cannot flip it and its gradient describes it.
"""

import math
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from .autograd import KernelPair
from .checks import check_device, check_tensor
from .constants import constant, table_dtype
from .fused.epilogue import EpilogueArguments, VectorEpilogue
from .polar import check_bins, direction_table, directions, probe_angles, tiny
from .transform import analyse_reference

#: This is a little over one, so that a tie that rounding has upset still gives exactly zero.
RIVAL_WEIGHT = 1.01


def check_refine(refine: str) -> None:
    if refine not in ("parabola", "clifford"):
        raise ValueError(f"refine must be 'parabola' or 'clifford', not {refine!r}")


def orientation_pool_reference(x: Tensor, probes: Tensor) -> Tensor:
    bins, real = probes.shape[1], table_dtype(x.dtype)
    conv0, *conv2 = torch.einsum("pbj,ncjhw->pncbhw", probes.to(real), x.to(real))
    best, winner = conv0.max(dim=2, keepdim=True)

    if conv2:
        offset = torch.atan2(conv2[0].gather(2, winner), best.masked_fill(best <= tiny(best), 1))
    else:
        before, after = (conv0.gather(2, (winner + step) % bins) for step in (-1, 1))
        curvature = (best - before) + (best - after)
        offset = (after - before) / curvature.masked_fill(curvature <= tiny(best), math.inf)
        offset = offset * (math.pi / bins)
    angles = constant(probe_angles, bins, like=x)
    angle = angles[winner] + offset

    discount = 1 - (angles.view(-1, 1, 1) - angle).cos().relu()
    rival = (discount * conv0).max(dim=2, keepdim=True).values.relu()
    lead = best - RIVAL_WEIGHT * rival
    length = lead.masked_fill(lead <= tiny(best), 0)
    return (length * torch.cat([angle.cos(), angle.sin()], dim=2)).to(x.dtype)


@dataclass(frozen=True)
class OrientationPooling(VectorEpilogue):
    """The epilogue behind :func:`orientation_pool`."""

    probes: Tensor

    @property
    def coefficients(self) -> int:
        return self.probes.shape[2]

    def reference(self, x: Tensor) -> Tensor:
        return orientation_pool_reference(x, self.probes)

    def arguments(self, like: Tensor) -> EpilogueArguments:
        table = constant(direction_table, self.probes.shape[1], like=like)
        return "orientation_pool", [self.probes, table], [RIVAL_WEIGHT]


def orientation_pool(x: Tensor, probes: Tensor) -> Tensor:
    """Pools (N, C, J, H, W) coefficients to (N, C, 2, H, W) vectors, as described above."""
    check_tensor(probes, "probes", "1 or 2", "bins", "J")
    if len(probes) not in (1, 2) or probes.requires_grad:
        raise ValueError("probes must be a constant table with one plane (conv0) or two (conv2)")
    check_bins(probes.shape[1])
    check_tensor(x, "x", "N", "C", probes.shape[2], "H", "W")
    check_device(probes, "probes", x, "x")
    return OrientationPooling(probes.to(table_dtype(x.dtype)).contiguous())(x)


class OrientationPool(nn.Module):
    """:func:`orientation_pool` with a fixed table, which keeps its precision through casts."""

    def __init__(self, probes: Tensor) -> None:
        super().__init__()
        self.probes = probes

    def forward(self, x: Tensor) -> Tensor:
        check_tensor(x, "x", "N", "C", self.probes.shape[-1], "H", "W")
        return orientation_pool(x, self.probes.to(x.device))


def max_orientation_pool_reference(x: Tensor, table: Tensor, tolerance: float) -> Tensor:
    best = x.amax(dim=2, keepdim=True).relu()
    winners = (x >= best * (1 - tolerance)).to(x.dtype)
    along = analyse_reference(winners, table.T[..., None, None])
    return best * along / winners.sum(dim=2, keepdim=True).clamp(min=1)


def max_orientation_pool(x: Tensor) -> Tensor:
    """Returns the largest slice, if positive, as a vector at that slice's angle."""
    tolerance = min(256 * torch.finfo(x.dtype).eps, 0.01)
    settings = constant(directions, x.shape[2], like=x), tolerance
    return KernelPair("max_orientation_pool", max_orientation_pool_reference, 2, settings)(x)
