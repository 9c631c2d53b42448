"""The group actions: how a hue shift or a rotation moves each kind of tensor.

Hue shifts run from red towards green. Rotations are clockwise on screen.
"""

import math

import torch
from torch import Tensor

from ..ops.checks import check_tensor


def hue_matrix(steps: int, rotations: int) -> Tensor:
    """Returns the float64 matrix that rotates RGB about grey by ``steps / rotations`` x 360°."""
    angle = 2 * math.pi * steps / rotations
    identity = torch.eye(3, dtype=torch.float64)
    cross = (identity.roll(1, 0) - identity.roll(-1, 0)) / math.sqrt(3)
    return math.cos(angle) * identity + math.sin(angle) * cross + (1 - math.cos(angle)) / 3


def turn_hue(images: Tensor, steps: int = 1, rotations: int = 3) -> Tensor:
    """Shifts the hue of (..., 3, H, W) RGB by ``steps / rotations`` x 360°, without clipping.

    Multiples of 120° are rolls of the channels, so they are exact and take any dtype.
    """
    if images.dim() < 3 or images.shape[-3] != 3:
        raise ValueError(f"images must have shape (..., 3, H, W), not {tuple(images.shape)}")
    if 3 * steps % rotations == 0:
        return images.roll(3 * steps // rotations, dims=-3)
    if not images.is_floating_point():
        raise TypeError(
            f"images must be floating point, not {images.dtype}: integer pixels shift exactly "
            f"only by thirds, and this is {steps}/{rotations} of the hue circle"
        )
    return torch.einsum("ij,...jhw->...ihw", hue_matrix(steps, rotations).to(images), images)


def roll_group(x: Tensor, steps: int = 1) -> Tensor:
    """Rolls G, which is what a hue shift by ``steps`` does to (N, C, G, H, W) features."""
    check_tensor(x, "x", "N", "C", "G", "H", "W")
    return x.roll(steps, dims=2)


def turn_image(x: Tensor, quarter_turns: int = 1) -> Tensor:
    """Rotates the grid of (..., H, W) scalars by multiples of 90°."""
    # torch.rot90 has no ONNX form.
    steps = quarter_turns % 4
    x = x.transpose(-2, -1) if steps % 2 else x
    return x.flip({1: [-1], 2: [-2, -1], 3: [-2]}[steps]) if steps else x.clone()


def turn_field(x: Tensor, quarter_turns: int = 1) -> Tensor:
    """Rotates both the grid and the vectors of an (N, C, 2, H, W) field."""
    check_tensor(x, "x", "N", "C", 2, "H", "W")
    for _ in range(quarter_turns % 4):
        x = torch.stack([-x[:, :, 1], x[:, :, 0]], dim=2)
    return turn_image(x, quarter_turns)


def turn_orientations(x: Tensor, quarter_turns: int = 1) -> Tensor:
    """Rotates the grid of (N, C, G, H, W) orientation channels, and rolls G by the same angle."""
    check_tensor(x, "x", "N", "C", "G", "H", "W")
    steps, rest = divmod(x.shape[2] * quarter_turns, 4)
    if rest:
        raise ValueError(
            f"{quarter_turns} quarter turns do not map {x.shape[2]} orientations to one another"
        )
    return turn_image(x.roll(steps, dims=2), quarter_turns)
