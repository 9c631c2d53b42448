"""What each transformation does to an image, and should do to features and detections."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from ..apis.detector import Detections
from ..errors import InputError
from ..nn import turn_field, turn_hue, turn_image, turn_orientations
from ..structures.boxes import to_quads


class Symmetry(ABC):
    title: str
    #: How far a detection's corners, in pixels, and its score may move for it to count as kept.
    tolerances: tuple[float, float]
    #: Whether the first side of a box is its front, which has to stay its front.
    heading = True

    @abstractmethod
    def act(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The image before and after the exact transformation."""

    @abstractmethod
    def laws(self, x: Tensor) -> Iterator[Tensor]:
        """What that transformation may make of a tensor of this shape."""

    @abstractmethod
    def warp(self, x: Tensor, degrees: int) -> Tensor:
        """A (C, H, W) square image after a transformation by any angle."""

    def unwarp(self, x: Tensor, degrees: int) -> Tensor:
        """An (N, C, H, W) map of invariants, brought back from that transformation."""
        return x

    def move(self, corners: np.ndarray, height: int) -> np.ndarray:
        """Where the exact transformation takes the corners of boxes in an image of this height."""
        return corners

    def count_kept(
        self, detect: Callable[[list], Sequence[Detections]], images: Sequence[np.ndarray]
    ) -> tuple[int, int]:
        """How many detections the transformation keeps, and how many there are.

        A detection that appears counts against the detector like one that vanishes.
        """
        originals, transformed = map(list, zip(*map(self.act, images), strict=True))
        kept = total = 0
        for image, old, new in zip(images, detect(originals), detect(transformed), strict=True):
            close = np.abs(old.scores[:, None] - new.scores) <= self.tolerances[1]
            i, j = np.nonzero(close & (old.labels[:, None] == new.labels))
            expected, found = self.move(to_quads(old.boxes), len(image))[i], to_quads(new.boxes)[j]
            orders = [np.roll(found, start, axis=1) for start in range(1 if self.heading else 4)]
            gaps = np.abs(expected - np.stack(orders)).max(axis=(2, 3)).min(axis=0)
            kept += min(len(np.unique(index[gaps <= self.tolerances[0]])) for index in (i, j))
            total += max(len(old.scores), len(new.scores))
        return kept, total


class HueShift(Symmetry):
    tolerances = 0.01, 1e-4

    def __init__(self, rotations: int = 3) -> None:
        self.rotations = rotations if rotations > 1 else 3
        self.title = f"A hue shift by 1/{self.rotations} of the circle"

    def act(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if image.ndim != 3:
            raise InputError("--symmetry hue needs a config that loads images in colour")
        # Only a shift by a third, which rolls the channels, is exact on integers.
        image = image if self.rotations == 3 else image.astype(np.float32)
        shifted = turn_hue(torch.from_numpy(image).movedim(2, 0), 1, self.rotations)
        return image, shifted.movedim(0, 2).contiguous().numpy()

    def laws(self, x: Tensor) -> Iterator[Tensor]:
        yield x
        for step in (1, -1):  # the same shift runs the other way in BGR than in RGB
            yield x.roll(step, 2 if x.dim() == 5 else 0)  # G may be folded into the batch
            if x.dim() == 4 and x.shape[1] == 3:
                yield turn_hue(x, step, self.rotations)

    def warp(self, x: Tensor, degrees: int) -> Tensor:
        return turn_hue(x, degrees, 360)


class LightChange(Symmetry):
    title = "A gain and an offset of each channel"
    tolerances = 0.01, 1e-4
    #: These clip nothing.
    _GAINS, _OFFSETS = np.array([[0.55, 0.9, 0.7], [40, 5, 20]], np.float32)

    def act(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        channels = slice(3 if image.ndim == 3 else 1)
        image = image.astype(np.float32)
        return image, image * self._GAINS[channels] + self._OFFSETS[channels]

    def laws(self, x: Tensor) -> Iterator[Tensor]:
        yield x
        if x.dim() == 4 and x.shape[1] in (1, 3):
            parts = (self._GAINS, self._OFFSETS)
            gains, offsets = (torch.tensor(v[: x.shape[1], None, None]).to(x) for v in parts)
            yield x * gains + offsets

    def warp(self, x: Tensor, degrees: int) -> Tensor:
        """Tints the image towards this hue, and clips it as a camera would."""
        angles = math.radians(degrees) - 2 * math.pi / 3 * torch.arange(len(x))
        return (x * (1 + 0.3 * bool(degrees) * angles.cos()[:, None, None])).clamp(0, 255)


class Rotation(Symmetry):
    title = "A rotation by 90 degrees"
    tolerances = 0.1, 1e-3

    def __init__(self, heading: bool = False) -> None:
        self.heading = heading

    def act(self, image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return image, np.ascontiguousarray(np.rot90(image, -1))

    def laws(self, x: Tensor) -> Iterator[Tensor]:
        yield turn_image(x)
        if x.dim() == 5 and x.shape[2] == 2:
            yield turn_field(x)
        if x.dim() == 5 and x.shape[2] % 4 == 0:
            yield turn_orientations(x)

    def move(self, corners: np.ndarray, height: int) -> np.ndarray:
        return np.stack([height - corners[..., 1], corners[..., 0]], axis=2)

    def warp(self, x: Tensor, degrees: int) -> Tensor:
        """Only the inscribed disc stays in view at every angle, so the rest becomes grey."""
        return 128 + _rotate_disc(x[None] - 128, degrees, radius=1)[0]

    def unwarp(self, x: Tensor, degrees: int) -> Tensor:
        return _rotate_disc(x, -degrees, radius=0.7)


def _rotate_disc(x: Tensor, degrees: int, radius: float) -> Tensor:
    cos, sin = math.cos(math.radians(degrees)), math.sin(math.radians(degrees))
    matrix = x.new_tensor([[[cos, sin, 0], [-sin, cos, 0]]])
    grid = F.affine_grid(matrix, list(x.shape), align_corners=False)
    weight = (10 * (radius - grid.norm(dim=3))).clamp(0, 1)
    return F.grid_sample(x, grid, "bicubic", align_corners=False) * weight[:, None]
