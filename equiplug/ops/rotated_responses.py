"""The responses of a filter's rotated copies, from five products for every four of them.

Rotations by 90° move a filter's taps around orbits of four. After a 4-point DFT over each orbit,
with vectors as complex numbers, the filter rotated q times responds with::

    Re Z_0 + (-1)^q Re Z_2 + Re(i^q U),    U = Z_1 + conj(Z_3)

where Z_f meets only frequency f of the window: a quarter of its values. The five products are
Re Z_0, Re Z_2 and the three that Gauss's trick needs for U. Together they cost what 1.25 plain
responses would.
"""

from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from .constants import constant, table_dtype
from .fused.epilogue import EpilogueArguments, VectorEpilogue
from .polar import direction_table, directions, tiny

PRODUCTS = 5


def rotated_responses(x: Tensor) -> Tensor:
    """Maps (N, C, PRODUCTS x filters, H, W) to (N, C, 4, filters, H, W), for each right angle."""
    z0, z2, first, second, third = x.to(table_dtype(x.dtype)).unflatten(2, (PRODUCTS, -1)).unbind(2)
    real, imaginary = first + second, third - first + second
    responses = z0 + z2 + real, z0 - z2 - imaginary, z0 + z2 - real, z0 - z2 + imaginary
    return torch.stack(responses, dim=2)


def ties(responses: Tensor, winner: Tensor) -> Tensor:
    """Marks the sites where the opposite filter responds as strongly as the winner.

    A rotation by 180° leaves such a patch unchanged, so any direction would break the symmetry.
    """
    count = responses.shape[2]
    best, opposite = (responses.gather(2, (winner + step) % count) for step in (0, count // 2))
    return best - opposite <= (1e-10 if best.dtype == torch.float64 else 1e-4) * best.abs()


@dataclass(frozen=True)
class OfProducts(VectorEpilogue):
    """An epilogue that reads the responses of ``bins`` rotated filters from their products."""

    bins: int
    #: The kernels also take four: Re Z_0, Re Z_2, and both parts of U.
    products: int = field(default=PRODUCTS, kw_only=True)

    def absorbed(self, filters: Tensor) -> tuple[Tensor, "OfProducts"]:
        """A quarter turn only permutes and negates these four, so rounding commutes with it."""
        z0, z2, first, second, third = filters.chunk(PRODUCTS)
        return torch.cat([z0, z2, first + second, third - first + second]), replace(
            self, products=4
        )


@dataclass(frozen=True)
class MaxResponse(OfProducts):
    """Makes a vector from the largest of ``bins`` responses, if positive, and its angle."""

    state_size = 1

    @property
    def coefficients(self) -> int:
        return self.products * self.bins // 4

    def reference(self, x: Tensor) -> Tensor:
        responses = rotated_responses(x).flatten(2, 3)
        best, winner = responses.max(dim=2, keepdim=True)
        length = best.masked_fill(ties(responses, winner) | (best <= tiny(best)), 0)
        along = constant(directions, self.bins, like=x)[winner.squeeze(2)].movedim(4, 2)
        return (length * along).to(x.dtype)

    def arguments(self, like: Tensor) -> EpilogueArguments:
        return "max_response", [constant(direction_table, self.bins, like=like)], [self.products]
