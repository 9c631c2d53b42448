"""The angles at which filters are probed, for the ops that return vectors."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor

MAX_BINS = 64


def check_bins(bins: int, name: str = "bins") -> None:
    if not isinstance(bins, int) or bins % 4 or not 0 < bins <= MAX_BINS:
        raise ValueError(
            f"{name} must be a multiple of 4, so that a 90° rotation maps probes to probes, "
            f"and at most {MAX_BINS}, not {bins!r}"
        )


def probe_angles(bins: int) -> Tensor:
    return torch.arange(bins, dtype=torch.float64) * (2 * math.pi / bins)


def directions(bins: int) -> Tensor:
    """Returns the (bins, 2) unit vectors of the probes."""
    return torch.stack([probe_angles(bins).cos(), probe_angles(bins).sin()], dim=1)


def direction_table(bins: int) -> Tensor:
    """Returns :func:`directions` as the (2, MAX_BINS) table that the kernels read."""
    return F.pad(directions(bins).T, (0, MAX_BINS - bins))


def direction_basis(bins: int) -> Tensor:
    """Returns the (bins, 2, 1, 1) basis that projects a vector onto each direction."""
    return directions(bins)[..., None, None]


def tiny(like: Tensor) -> float:
    """Lengths and divisors under this count as zero, because their squares would underflow."""
    return 1e-150 if like.dtype == torch.float64 else 1e-18
