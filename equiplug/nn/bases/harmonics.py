"""Steerable filters: rings times angular harmonics.

With vectors as complex numbers, a filter is ``W = sum w(m, r) psi(m, r)``. Rotating it by theta
multiplies each term by a phase, so its response to an input O of frequency f (0 for scalars,
1 for vectors) is known at every angle from one number ``Z_m`` for each harmonic::

    conv0 + i conv2 = sum_m exp(i (m - f) theta) Z_m,   Z_m = sum_r conj(w(m, r) psi(m, r)) . O

``m - f`` is the term's *rate*.
"""

import itertools
from typing import NamedTuple

import torch
from torch import Tensor

from ...ops.constants import cached_property, constant
from ...ops.fused.gemm import FilterTransform
from ...ops.fused.stencil import folded
from ...ops.polar import probe_angles

#: Higher harmonics cost time and are sampled badly by small rings.
MAX_HARMONIC = 4
_POINTS_ON_A_RING = 256
#: Filters are fitted to waves of up to so many radians a pixel, with this much stray power.
_SLOW_WAVE, _STRAY_POWER = 2.0, 1e-4


class Term(NamedTuple):
    harmonic: int
    radius: float


class Block(NamedTuple):
    """A run of consecutive terms that share one GEMM."""

    rate: int
    terms: int
    has_imaginary_part: bool


def ring_harmonic(size: int, term: Term) -> Tensor:
    """Returns psi(m, r) as a complex (size, size) filter of unit norm.

    It reads harmonic m along the circle of radius r in the bilinearly interpolated image.
    So it is exact under rotations by 90°, and as good as the interpolation under any other.
    """
    angles = probe_angles(_POINTS_ON_A_RING)
    taps = torch.arange(size, dtype=torch.float64)[:, None] - (size - 1) / 2
    across = (1 - (taps - term.radius * angles.cos()).abs()).relu()
    down = (1 - (taps - term.radius * angles.sin()).abs()).relu()
    psi = (down[:, None] * across * torch.exp(1j * term.harmonic * angles)).sum(dim=2)
    return psi / torch.linalg.vector_norm(psi)


def round_harmonic(size: int, term: Term) -> Tensor:
    """Adjusts :func:`ring_harmonic` so that it rotates accurately on smooth images.

    Interpolation errs along the grid's axes: harmonic 4, say, also reads the image's curvature.
    A network that trains on one angle comes to rely on that. So this is the nearest filter on
    the same taps whose response to slow waves has no other harmonic of their direction.
    """
    psi = ring_harmonic(size, term).flatten()
    side = torch.arange(size, dtype=torch.float64) - (size - 1) / 2
    used = ring_harmonic(size, Term(0, term.radius)).flatten().real > 1e-12
    angles = probe_angles(64)[:, None]
    along = torch.cartesian_prod(side, side)[used] @ torch.cat([angles.sin(), angles.cos()], 1).T
    speeds = torch.linspace(0, _SLOW_WAVE, 17, dtype=torch.float64)[1:, None, None]
    waves, wanted = torch.exp(1j * speeds * along.T), torch.exp(1j * term.harmonic * angles)
    strays = (waves - wanted * (wanted.conj_physical() * waves).mean(dim=1, keepdim=True)).flatten(
        0, 1
    )
    cost = strays.conj_physical().T @ strays / len(strays)
    psi[used] = torch.linalg.solve(cost / _STRAY_POWER + torch.eye(len(cost)), psi[used])
    return (psi / torch.linalg.vector_norm(psi)).view(size, size)


class SteerableBasis(NamedTuple):
    """The terms of a ``size`` x ``size`` filter, and the tables that the kernels need for them.

    Without conv2, opposite rates share a block: only the real part of their sum is read.
    """

    size: int
    frequency: int
    with_conv2: bool

    @cached_property
    def terms(self) -> list[Term]:
        """Lists the terms as a layer's weights do: by absolute rate, then harmonic, then radius."""
        terms = []
        for diameter in range(self.size - 1, -1, -2):
            highest = min(diameter, MAX_HARMONIC)
            # For a real input, harmonic -m is the conjugate of harmonic m.
            lowest = -highest if self.frequency else 0
            terms += [Term(m, diameter / 2) for m in range(lowest, highest + 1)]
        return sorted(terms, key=lambda term: (abs(self._rate(term)), term))

    @cached_property
    def blocks(self) -> list[Block]:
        rates = (self._rate(t) if self.with_conv2 else abs(self._rate(t)) for t in self.terms)
        return [
            Block(rate, len(list(run)), self.with_conv2 or rate != 0)
            for rate, run in itertools.groupby(rates)
        ]

    def analysis(self) -> Tensor:
        """Returns the (2 x terms, 1 or 2, size, size) basis of each conj(psi) . O, as Re and Im."""
        conjugate = torch.stack(
            [ring_harmonic(self.size, term) for term in self.terms]
        ).conj_physical()
        by_component = [conjugate, 1j * conjugate] if self.frequency else [conjugate]
        table = torch.stack(by_component, dim=1)
        return torch.stack([table.real, table.imag], dim=1).flatten(0, 1)

    def stages(self) -> list[Tensor]:
        return folded(self.analysis())

    def probes(self, bins: int) -> Tensor:
        """Returns the table of :func:`~equiplug.ops.orientation_pool` for the blocks' outputs."""
        columns = []
        for block in self.blocks:
            phase = torch.exp(1j * block.rate * probe_angles(bins))
            columns += [phase, 1j * phase] if block.has_imaginary_part else [phase]
        table = torch.stack(columns, dim=1)
        return torch.stack([table.real, table.imag] if self.with_conv2 else [table.real])

    def matrices(self, weight: Tensor) -> list[Tensor]:
        """Returns the real matrix of each block, from a (C', C, terms x 2) weight."""
        real = weight.unflatten(2, (-1, 2)).permute(0, 2, 3, 1).contiguous()
        imaginary = real.flip(2) * constant(SteerableBasis._signs, self, like=weight).to(
            weight.dtype
        )
        sizes = [block.terms for block in self.blocks]
        parts = zip(self.blocks, real.split(sizes, 1), imaginary.split(sizes, 1), strict=True)
        return [
            (torch.cat([re, im]) if b.has_imaginary_part else re).flatten(1) for b, re, im in parts
        ]

    def filter_transform(self) -> FilterTransform:
        return FilterTransform.of(self.matrices, 2 * len(self.terms))

    def _signs(self) -> Tensor:
        """Im(conj(w) P) = -Im w Re P + Re w Im P, negated where a term joins its opposite rate."""
        folded = [self._rate(term) < 0 and not self.with_conv2 for term in self.terms]
        return torch.tensor([[1.0, -1.0] if f else [-1.0, 1.0] for f in folded])[..., None]

    def _rate(self, term: Term) -> int:
        return term.harmonic - self.frequency
