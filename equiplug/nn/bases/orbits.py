"""Filters of free taps, and the products that :mod:`equiplug.ops.rotated_responses` takes.

A filter or a window is a (2, size, size) field, flattened.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ...ops.constants import cached_property, constant, table_dtype
from ...ops.fused.gemm import FilterTransform
from ...ops.library import needs_gradient
from ...ops.torch_internals import is_transform_active


class OrbitBasis(NamedTuple):
    """The taps of a ``size`` x ``size`` filter: all, or those on the disc that fits inside."""

    size: int
    disc: bool

    def support(self) -> Tensor:
        """Returns the (size, size) mask of the taps that are used."""
        return self._taps().abs() <= (self.size / 2 if self.disc else math.inf)

    def rotation(self, angle: float) -> Tensor:
        """Returns the matrix that rotates a filter's vectors, and its grid by interpolation."""
        taps, inside = self._taps().flatten(), self.support().flatten()
        cos, sin = math.cos(angle), math.sin(angle)
        offsets = torch.view_as_real(taps[:, None] * complex(cos, -sin) - taps)
        grid = (1 - offsets.abs()).relu().prod(dim=2) * (inside[:, None] & inside)
        return torch.kron(grid.new_tensor([[cos, -sin], [sin, cos]]), grid)

    def analysis(self) -> Tensor:
        """Returns the (features, 2, size, size) basis of the window's factor in each product."""
        return torch.cat(self._factors(1)).unflatten(1, (2, self.size, self.size))

    def matrices(self, weight: Tensor, bins: int, conv2: bool) -> list[Tensor]:
        """Returns the five blocks for a (C', C, 2 x size x size) weight.

        Their filters are the rotations by less than 90°. With ``conv2``, the filter for conv2 comes
        first, and the gradient of a rotation follows Georgiou's rule.
        """
        taps = weight.permute(2, 1, 0).flatten(1).to(table_dtype(weight.dtype))

        def rotated(taps: Tensor, back: bool) -> Tensor:
            table = constant(OrbitBasis._filter_table, self, bins, conv2, back, like=weight)
            return (table @ taps).to(weight.dtype)

        if conv2 and (needs_gradient(weight) or is_transform_active()):
            # The value comes from one product, and the derivative from another.
            factors = rotated(taps.detach(), False) + rotated(taps - taps.detach(), True)
        else:
            factors = rotated(taps, False)
        factors = factors.view(-1, bins // 4 + conv2, *weight.shape[1::-1]).transpose(1, 2)
        return [part.flatten(2).flatten(0, 1).T for part in factors.split(self._block_sizes)]

    def filter_transform(self, bins: int, conv2: bool) -> FilterTransform:
        """A rotation mixes no frequencies, so a first stage that splits them makes this sparse."""
        frequencies = torch.cat([self._frequency(f) for f in range(4)])
        first = torch.cat([frequencies.real, frequencies.imag])
        stages = ([first, self._filter_table(bins, conv2, b) @ first.T] for b in (False, conv2))
        return FilterTransform(
            [(1, size, bins // 4 + conv2) for size in self._block_sizes], *stages
        )

    def _filter_table(self, bins: int, conv2: bool, back: bool) -> Tensor:
        """Returns the matrix that maps a filter to the factors of its rotated copies.

        With ``back``, each rotation becomes the transpose of the opposite one (Eq. 5.8).
        """
        angles = [2 * math.pi * b / bins for b in range(bins // 4)]
        copies = [self.rotation(-angle).T if back else self.rotation(angle) for angle in angles]
        if conv2:
            x, y = self.rotation(0).chunk(2)
            copies.insert(0, torch.cat([-y, x]))
        return (torch.cat(self._factors(-1)) @ torch.stack(copies)).transpose(0, 1).flatten(0, 1)

    def _factors(self, sign: int) -> list[Tensor]:
        """Returns each product's rows. Windows (+1) and filters (-1) differ only in the last."""
        z0, z1, z2, z3 = (self._frequency(f) for f in range(4))
        u = torch.cat([z1, z3.conj_physical()])
        both_parts = (torch.cat([z.real, z.imag]) for z in (z0, z2))
        return [*both_parts, u.real, u.imag, u.real + sign * u.imag]

    def _frequency(self, f: int) -> Tensor:
        """Returns complex rows that read frequency f of each orbit, with vectors read radially."""
        taps = self._taps().flatten()
        starts = taps[(taps.real > 0) & (taps.imag >= 0) & self.support().flatten()]
        orbit = [(starts[:, None] * 1j**t == taps).to(taps.dtype) for t in range(4)]
        rows = torch.stack([at * (-1j) ** ((f + 1) * t) / 2 for t, at in enumerate(orbit)]).sum(0)
        if f == 3 and self.size % 2:  # The centre stays in place, and only its vector rotates.
            rows = torch.cat([rows, (taps == 0).to(taps.dtype)[None]])
        return torch.cat([rows, 1j * rows], dim=1)

    @cached_property
    def _block_sizes(self) -> list[int]:
        """Lists the lengths of :meth:`_factors`."""
        side = range(1 - self.size, self.size, 2)  # This counts in half pixels.
        taps = sum(not self.disc or x * x + y * y <= self.size**2 for x in side for y in side)
        return [taps // 4 * 2] * 2 + [taps // 4 * 2 + self.size % 2] * 3

    def _taps(self) -> Tensor:
        """Returns each tap's position as x + iy, measured from the centre."""
        side = torch.arange(self.size, dtype=torch.float64) - (self.size - 1) / 2
        return side + 1j * side[:, None]
