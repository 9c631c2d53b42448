"""The group actions: how a hue turn or a spatial turn moves each kind of tensor.

Hue turns run from red towards green. Spatial turns are clockwise on screen.
"""

import math

import torch
from torch import Tensor

from ..ops.checks import check_tensor


def hue_matrix(steps: int, rotations: int) -> Tensor:
    """The float64 rotation of RGB about the grey axis by ``steps / rotations`` of a turn."""
    angle = 2 * math.pi * steps / rotations
    identity = torch.eye(3, dtype=torch.float64)
    cross = (identity.roll(1, 0) - identity.roll(-1, 0)) / math.sqrt(3)
    return math.cos(angle) * identity + math.sin(angle) * cross + (1 - math.cos(angle)) / 3


def turn_hue(images: Tensor, steps: int = 1, rotations: int = 3) -> Tensor:
    """Turns (..., 3, H, W) RGB by ``steps / rotations`` of the colour circle, without clipping.

    Thirds of a turn are rolls of the channels, so they are exact and take any dtype.
    """
    if images.dim() < 3 or images.shape[-3] != 3:
        raise ValueError(f"images must have shape (..., 3, H, W), not {tuple(images.shape)}")
    if 3 * steps % rotations == 0:
        return images.roll(3 * steps // rotations, dims=-3)
    if not images.is_floating_point():
        raise TypeError(
            f"images must be floating point, not {images.dtype}: integer pixels turn exactly "
            f"only by thirds, and this is {steps}/{rotations} of a turn"
        )
    return torch.einsum("ij,...jhw->...ihw", hue_matrix(steps, rotations).to(images), images)


def roll_group(x: Tensor, steps: int = 1) -> Tensor:
    """What a hue turn by ``steps`` does to (N, C, G, H, W) features."""
    check_tensor(x, "x", "N", "C", "G", "H", "W")
    return x.roll(steps, dims=2)


def turn_image(x: Tensor, quarter_turns: int = 1) -> Tensor:
    """Turns the grid of (..., H, W) scalars."""
    # Not rot90, which has no ONNX form.
    turns = quarter_turns % 4
    x = x.transpose(-2, -1) if turns % 2 else x
    return x.flip({1: [-1], 2: [-2, -1], 3: [-2]}[turns]) if turns else x.clone()


def turn_field(x: Tensor, quarter_turns: int = 1) -> Tensor:
    """Turns both the grid and the vectors of an (N, C, 2, H, W) field."""
    check_tensor(x, "x", "N", "C", 2, "H", "W")
    for _ in range(quarter_turns % 4):
        x = torch.stack([-x[:, :, 1], x[:, :, 0]], dim=2)
    return turn_image(x, quarter_turns)


def turn_orientations(x: Tensor, quarter_turns: int = 1) -> Tensor:
    """Turns the grid of (N, C, G, H, W) orientation channels, and rolls G by the same angle."""
    check_tensor(x, "x", "N", "C", "G", "H", "W")
    steps, rest = divmod(x.shape[2] * quarter_turns, 4)
    if rest:
        raise ValueError(
            f"{quarter_turns} quarter turns do not map {x.shape[2]} orientations to one another"
        )
    return turn_image(x.roll(steps, dims=2), quarter_turns)
