"""Filters of free taps: their turned copies, and the products of :mod:`equiplug.ops.turned`.

A filter or a window is a (2, size, size) field, flattened.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ..ops.constants import constant, remembered, table_dtype
from ..ops.library import needs_gradient
from ..ops.mix import Entries
from ..ops.torch_internals import is_transform_active


class OrbitBasis(NamedTuple):
    """The taps of a ``size`` x ``size`` filter: all, or those on the disc that fits inside."""

    size: int
    disc: bool

    def support(self) -> Tensor:
        """(size, size): which taps count."""
        return self._taps().abs() <= (self.size / 2 if self.disc else math.inf)

    def turn(self, angle: float) -> Tensor:
        """The matrix that turns a filter's vectors, and its grid by bilinear interpolation."""
        taps, inside = self._taps().flatten(), self.support().flatten()
        cos, sin = math.cos(angle), math.sin(angle)
        offsets = torch.view_as_real(taps[:, None] * complex(cos, -sin) - taps)
        grid = (1 - offsets.abs()).relu().prod(dim=2) * (inside[:, None] & inside)
        return torch.kron(grid.new_tensor([[cos, -sin], [sin, cos]]), grid)

    def analysis(self) -> Tensor:
        """(features, 2, size, size): the window's factor of each product."""
        return torch.cat(self._factors(1)).unflatten(1, (2, self.size, self.size))

    def matrices(self, weight: Tensor, bins: int, conv2: bool) -> list[Tensor]:
        """The five blocks for a (C', C, 2 x size x size) weight.

        Their filters are the turns within the first quarter, after the one for conv2 if asked.
        With that one comes the chapter's rule for the gradient of a turn.
        """
        taps = weight.permute(2, 1, 0).flatten(1).to(table_dtype(weight.dtype))

        def turned(taps: Tensor, back: bool) -> Tensor:
            table = constant(OrbitBasis._filter_table, self, bins, conv2, back, like=weight)
            return (table @ taps).to(weight.dtype)

        if conv2 and (needs_gradient(weight) or is_transform_active()):
            # The value comes from one product, and the derivative from another.
            factors = turned(taps.detach(), False) + turned(taps - taps.detach(), True)
        else:
            factors = turned(taps, False)
        factors = factors.view(-1, bins // 4 + conv2, *weight.shape[1::-1]).transpose(1, 2)
        return [part.flatten(2).flatten(0, 1).T for part in factors.split(self._block_sizes)]

    def entries(self, bins: int, conv2: bool) -> Entries:
        """A turn keeps each frequency to itself, so the table is sparse between frequencies."""
        frequencies = torch.cat([self._frequency(f) for f in range(4)])
        first = torch.cat([frequencies.real, frequencies.imag])
        there, back = (
            [first, self._filter_table(bins, conv2, b) @ first.T] for b in (False, conv2)
        )
        return Entries([(1, size, bins // 4 + conv2) for size in self._block_sizes], there, back)

    def _filter_table(self, bins: int, conv2: bool, back: bool) -> Tensor:
        """From a filter to the factors of its turned copies.

        With ``back``, each turn is replaced by the matrix whose transpose turns back (Eq. 5.8).
        """
        angles = [2 * math.pi * b / bins for b in range(bins // 4)]
        turns = [self.turn(-angle).T if back else self.turn(angle) for angle in angles]
        if conv2:
            x, y = self.turn(0).chunk(2)
            turns.insert(0, torch.cat([-y, x]))
        return (torch.cat(self._factors(-1)) @ torch.stack(turns)).transpose(0, 1).flatten(0, 1)

    def _factors(self, sign: int) -> list[Tensor]:
        """The rows of each product. Windows (+1) and filters (-1) differ only in the last."""
        z0, z1, z2, z3 = (self._frequency(f) for f in range(4))
        u = torch.cat([z1, z3.conj()])
        both_parts = (torch.cat([z.real, z.imag]) for z in (z0, z2))
        return [*both_parts, u.real, u.imag, u.real + sign * u.imag]

    def _frequency(self, f: int) -> Tensor:
        """Complex rows: this frequency of each orbit, its vectors taken relative to the centre."""
        taps = self._taps().flatten()
        starts = taps[(taps.real > 0) & (taps.imag >= 0) & self.support().flatten()]
        orbit = [(starts[:, None] * 1j**t == taps).to(taps.dtype) for t in range(4)]
        rows = torch.stack([at * (-1j) ** ((f + 1) * t) / 2 for t, at in enumerate(orbit)]).sum(0)
        if f == 3 and self.size % 2:  # the centre only has its vector turned
            rows = torch.cat([rows, (taps == 0).to(taps.dtype)[None]])
        return torch.cat([rows, 1j * rows], dim=1)

    @remembered
    def _block_sizes(self) -> list[int]:
        """The lengths of :meth:`_factors`."""
        side = range(1 - self.size, self.size, 2)  # in half pixels
        taps = sum(not self.disc or x * x + y * y <= self.size**2 for x in side for y in side)
        return [taps // 4 * 2] * 2 + [taps // 4 * 2 + self.size % 2] * 3

    def _taps(self) -> Tensor:
        """x + iy of each tap, from the centre."""
        side = torch.arange(self.size, dtype=torch.float64) - (self.size - 1) / 2
        return side + 1j * side[:, None]
