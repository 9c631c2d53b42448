"""Steerable filters between orientation channels, in the Fourier basis of the rotations.

Write a channel's G slices as frequencies, ``x[g] = sum_l exp(i l theta_g) x_l``. Reading harmonic
m of ``x_l`` gives a number that rotates at frequency ``j = l + m``. So output frequency j is one
matrix product over the features ``conj(psi(m, r)) . x_(j - m)``, and no other feature reaches it.
"""

import math
from typing import NamedTuple

import torch
from torch import Tensor

from ...ops.constants import cached_property
from ...ops.fused.gemm import FilterTransform
from ...ops.fused.stencil import folded
from ...ops.polar import probe_angles
from .harmonics import SteerableBasis, Term, round_harmonic


class Band(NamedTuple):
    """An output frequency, and the terms that reach it."""

    frequency: int
    terms: list[Term]
    #: Frequencies 0 and G / 2 are real, and for them harmonic -m says no more than m.
    is_real: bool

    @property
    def features(self) -> int:
        return 2 * len(self.terms) - self.is_real * sum(not t.harmonic for t in self.terms)


def _waves(slices: int, frequency: int, angles: Tensor) -> Tensor:
    """Evaluates one frequency of the orthonormal basis over ``slices`` at these ``angles``."""
    wave = torch.exp(1j * frequency * angles) / math.sqrt(slices)
    if 2 * frequency % slices == 0:
        return wave[:, None]
    return torch.stack([wave, 1j * wave], dim=1) * math.sqrt(2)


class GroupBasis(NamedTuple):
    """The basis of ``size`` x ``size`` filters from 1 or G ``inputs`` to G ``orientations``."""

    size: int
    inputs: int
    orientations: int

    @cached_property
    def bands(self) -> list[Band]:
        count, bands = self.orientations, []
        mirrored = [Term(-m, radius) for m, radius in self._terms if m]
        for j in range(count // 2 + 1):
            is_real = 2 * j % count == 0
            terms = self._terms if is_real else self._terms + mirrored
            terms = [t for t in terms if (j - t.harmonic) % count < self.inputs]
            if terms:
                bands.append(Band(j, terms, is_real))
        return bands

    @property
    def features(self) -> int:
        """Counts the features, which are as many as the real weights for each pair of channels."""
        return sum(band.features for band in self.bands)

    def spectrum(self) -> Tensor:
        """Returns the real (G, G, 1, 1) basis that maps the slices to their spectrum."""
        angles = probe_angles(self.inputs)
        columns = [_waves(self.inputs, f, angles).real for f in range(self.inputs // 2 + 1)]
        return torch.cat(columns, dim=1).T[..., None, None]

    def rings(self) -> Tensor:
        """Returns (T, size, size): the real and any imaginary part of each psi."""
        psi = torch.stack([round_harmonic(self.size, term) for term in self._terms])
        return torch.cat([psi.real, psi.imag[[bool(t.harmonic) for t in self._terms]]])

    def across(self) -> Tensor:
        """Returns the (features, G, T) map from the rings of the spectrum to the features."""
        spectrum, angles = self.spectrum().flatten(1), probe_angles(self.inputs)
        rows = []
        for band in self.bands:
            real, imaginary = [], []
            for term in band.terms:
                wave = torch.exp(1j * (term.harmonic - band.frequency) * angles)
                row = torch.outer(spectrum.to(wave.dtype) @ wave, self._conjugate(term))
                if band.is_real and not term.harmonic:
                    real.append(row.real)
                else:  # Each part holds half of the variance.
                    real.append(row.real * math.sqrt(2))
                    imaginary.append(row.imag * math.sqrt(2))
            rows += real + imaginary
        return torch.stack(rows) / math.sqrt(self.inputs)

    def stages(self) -> list[Tensor]:
        """Maps the spectrum to the features, by :meth:`rings` and then :meth:`across`."""
        slices = torch.eye(self.inputs, dtype=torch.float64)
        rings = torch.einsum("gh,tyx->gthyx", slices, self.rings()).flatten(0, 1)
        return [rings, self.across().flatten(1)]

    def analysis(self) -> list[Tensor]:
        """Maps the slices to the features, which joins :meth:`spectrum` and :meth:`stages`."""
        return folded(self._filters())

    def rotated_filters(self) -> Tensor:
        """Returns (features, G, size, size, inputs): each weight's filter for each output slice."""
        blocks = self.matrices(torch.eye(self.features, dtype=torch.float64)[:, None])
        parts = self._filters().split([band.features for band in self.bands])
        products = [torch.tensordot(*pair, dims=1) for pair in zip(blocks, parts, strict=True)]
        by_weight = torch.cat(products).unflatten(0, (-1, self.features))
        return torch.einsum("jh,jfgyx->fhyxg", self.synthesis(), by_weight)

    def matrices(self, weight: Tensor) -> list[Tensor]:
        """Returns the real matrix of each band, from a (C', C, features) weight."""
        blocks = []
        parts = weight.transpose(1, 2).split([band.features for band in self.bands], dim=1)
        for band, part in zip(self.bands, parts, strict=True):
            block = part.flatten(1)
            if not band.is_real:
                real, imaginary = block.chunk(2, dim=1)
                block = torch.cat([block, torch.cat([-imaginary, real], dim=1)])
            blocks.append(block)
        return blocks

    def filter_transform(self) -> FilterTransform:
        return FilterTransform.of(self.matrices, self.features)

    def synthesis(self) -> Tensor:
        """Returns the (coefficients, G) map from the bands' outputs to the slices."""
        return self.probes(self.orientations, conv2=False)[0].T

    def probes(self, bins: int, conv2: bool) -> Tensor:
        """Returns the table of :func:`~equiplug.ops.orientation_pool` for the bands' outputs.

        conv2 takes the imaginary parts, each over minus its frequency: near a peak, its ratio
        to conv0 is then the angle to that peak.
        """
        angles, planes = probe_angles(bins), []
        for band in self.bands:
            waves = _waves(self.orientations, band.frequency, angles)
            slope = torch.zeros_like(waves.real) if band.is_real else -waves.imag / band.frequency
            planes.append(torch.stack([waves.real, slope]))
        return torch.cat(planes, dim=2)[: 1 + conv2]

    def _filters(self) -> Tensor:
        """Returns the (features, inputs, size, size) filter of each feature."""
        spectrum = self.spectrum().flatten(1)
        return torch.einsum("fht,hg,tyx->fgyx", self.across(), spectrum, self.rings())

    def _conjugate(self, term: Term) -> Tensor:
        """Returns conj(psi) as a combination of :meth:`rings`."""
        m, radius = term
        real = torch.tensor([t == (abs(m), radius) for t in self._terms], dtype=torch.float64)
        imaginary = real[[bool(t.harmonic) for t in self._terms]]
        return torch.cat([real + 0j, imaginary * (-1j if m > 0 else 1j)])

    @cached_property
    def _terms(self) -> list[Term]:
        """Leaves out harmonics as high as their ring's diameter, which cannot rotate accurately.

        A 3x3 filter keeps them, because it could not detect an axis otherwise.
        """
        terms = SteerableBasis(self.size, frequency=0, with_conv2=False).terms
        return [t for t in terms if self.size <= 3 or t.harmonic < max(2 * t.radius, 1)]
