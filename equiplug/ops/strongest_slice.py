"""The largest slice of a group axis, if positive, as a vector along that slice's angle."""

import torch
from torch import Tensor

from .constants import constant
from .polar import directions
from .sitewise import Sitewise
from .transform import analyse_definition


def strongest_slice_definition(x: Tensor, table: Tensor, tolerance: float) -> Tensor:
    best = x.amax(dim=2, keepdim=True).relu()
    winners = (x >= best * (1 - tolerance)).to(x.dtype)
    along = analyse_definition(winners, table.T[..., None, None])
    return best * along / winners.sum(dim=2, keepdim=True).clamp(min=1)


def strongest_slice(x: Tensor) -> Tensor:
    """(N, C, G, H, W) to (N, C, 2, H, W). Slices that tie to rounding share the vector."""
    tolerance = min(256 * torch.finfo(x.dtype).eps, 0.01)
    settings = constant(directions, x.shape[2], like=x), tolerance
    return Sitewise("strongest_slice", strongest_slice_definition, 2, settings)(x)
