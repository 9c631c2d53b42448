"""The epilogue of Georgiou's layer, which makes a vector from responses (Sections 5.3, 5.4)."""

import math
from dataclasses import dataclass

import torch
from torch import Tensor

from .constants import constant
from .fused.epilogue import EpilogueArguments
from .polar import direction_table, tiny
from .rotated_responses import OfProducts, rotated_responses, ties


@dataclass(frozen=True)
class CliffordStep(OfProducts):
    """Takes the products of a filter that gives conv2, and then of ``bins / 4`` rotated filters.

    The filter for conv2 has its vectors, but not its grid, rotated by a right angle.
    """

    max_angle: float
    threshold: float
    taylor: bool
    rectify: bool

    @property
    def coefficients(self) -> int:
        return self.products * (self.bins // 4 + 1)

    def reference(self, x: Tensor) -> Tensor:
        rotated = rotated_responses(x)
        conv0, probe = rotated[:, :, :, 1].max(dim=2, keepdim=True)
        conv2 = rotated[:, :, :, 0].gather(2, probe)
        silent = torch.maximum(conv0.abs(), conv2.abs()) < max(self.threshold, tiny(conv0))
        silent |= ties(rotated[:, :, :, 1], probe)
        residual = torch.atan2(conv2, conv0.masked_fill(silent, 1))  # Eq. 5.1 and 5.10
        silent = silent | (residual.abs() > self.max_angle)
        phi = residual + probe.to(residual.dtype) * (math.pi / 2)

        step = 2 * math.pi / self.bins
        nearest = (phi.detach() / step).round()
        epsilon = phi - nearest * step
        responses = rotated[:, :, :, 1:].flatten(2, 3)
        before, at, after = (
            responses.gather(2, (nearest.long() + offset) % self.bins) for offset in (-1, 0, 1)
        )
        slope = (after - before) / (2 * step)  # Eq. 5.9
        if self.taylor:
            length = at + slope * epsilon  # Eq. 5.6
        else:
            # Eq. 5.5. The second term is zero, and gives phi the gradient of Eq. 5.8.
            length = (at + slope * (phi - phi.detach())) / epsilon.detach().cos()
        if self.rectify:
            length = length.relu()
        vectors = length.masked_fill(silent, 0) * torch.cat([phi.cos(), phi.sin()], dim=2)
        return vectors.to(x.dtype)

    def arguments(self, like: Tensor) -> EpilogueArguments:
        settings = [self.max_angle, self.threshold, self.taylor, self.rectify, self.products]
        return (
            "clifford_step",
            [constant(direction_table, self.bins, like=like)],
            [*map(float, settings)],
        )
