"""What a hue turn and a quarter turn do to an image, and should do to features and boxes."""

import math
from collections.abc import Callable, Iterator
from typing import Protocol

import numpy as np
import torch
import torch.nn.functional as F
from mmengine.structures import InstanceData
from torch import Tensor

from ..apis.detector import Detections, Detector
from ..errors import InputError
from ..evaluation.agreement import count_kept
from ..evaluation.turn_agreement import count_turned
from ..nn import turn_field, turn_hue, turn_image, turn_orientations


class Symmetry(Protocol):
    title: str

    def act(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The image before and after the exact turn."""

    def laws(self, x: Tensor) -> Iterator[Tensor]:
        """What that turn may make of a tensor of this shape."""

    def kept(self, before: Detections, after: Detections, shape: tuple[int, ...]) -> int:
        """How many boxes follow the turn of an image of this shape."""

    def warp(self, x: Tensor, degrees: int) -> Tensor:
        """A (C, H, W) square image after any turn."""

    def unwarp(self, x: Tensor, degrees: int) -> Tensor:
        """What must stay of an (N, C, H, W) map of invariants after that turn."""


class Hue:
    def __init__(self, detector: Detector) -> None:
        rotations = getattr(detector.model.backbone, "rotations", 1)
        self.rotations = rotations if rotations > 1 else 3
        self.title = f"A hue turn by 1/{self.rotations}"

    def act(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if image.ndim != 3:
            raise InputError("--symmetry hue needs a config that loads images in colour")
        # Whole numbers turn exactly only by thirds.
        image = image if self.rotations == 3 else image.astype(np.float32)
        turned = turn_hue(torch.from_numpy(image).movedim(2, 0), 1, self.rotations)
        return image, turned.movedim(0, 2).contiguous().numpy()

    def laws(self, x: Tensor) -> Iterator[Tensor]:
        yield x
        for step in (1, -1):  # the turn of BGR is the opposite of that of RGB
            yield x.roll(step, 2 if x.dim() == 5 else 0)  # slices may lie in the batch
            if x.dim() == 4 and x.shape[1] == 3:
                yield turn_hue(x, step, self.rotations)

    def kept(self, before: Detections, after: Detections, shape: tuple[int, ...]) -> int:
        first, second = (
            InstanceData(
                **dict(zip(["bboxes", "scores", "labels"], map(torch.from_numpy, x), strict=True))
            )
            for x in (before, after)
        )
        return count_kept(first, second)

    def warp(self, x: Tensor, degrees: int) -> Tensor:
        return turn_hue(x, degrees, 360)

    def unwarp(self, x: Tensor, degrees: int) -> Tensor:
        return x


class Angle:
    title = "A quarter turn"

    def __init__(self, detector: Detector) -> None:
        self.heading = detector.heading

    def act(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return image, np.ascontiguousarray(np.rot90(image, -1))

    def laws(self, x: Tensor) -> Iterator[Tensor]:
        yield turn_image(x)
        if x.dim() == 5 and x.shape[2] == 2:
            yield turn_field(x)
        if x.dim() == 5 and x.shape[2] % 4 == 0:
            yield turn_orientations(x)

    def kept(self, before: Detections, after: Detections, shape: tuple[int, ...]) -> int:
        return count_turned(before, after, shape[0], self.heading)

    def warp(self, x: Tensor, degrees: int) -> Tensor:
        """Grey beyond the disc, which is all that stays in view."""
        return 128 + _turn_disc(x[None] - 128, degrees, radius=1)[0]

    def unwarp(self, x: Tensor, degrees: int) -> Tensor:
        return _turn_disc(x, -degrees, radius=0.7)


def _turn_disc(x: Tensor, degrees: int, radius: float) -> Tensor:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    matrix = x.new_tensor([[[cos, sin, 0], [-sin, cos, 0]]])
    grid = F.affine_grid(matrix, list(x.shape), align_corners=False)
    weight = (10 * (radius - grid.norm(dim=3))).clamp(0, 1)
    return F.grid_sample(x, grid, "bicubic", align_corners=False) * weight[:, None]


SYMMETRIES: dict[str, Callable[[Detector], Symmetry]] = {"hue": Hue, "angle": Angle}
