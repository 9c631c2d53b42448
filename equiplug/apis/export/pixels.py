"""The test pipeline's work on uint8 pixels, as tensor code that gives the same values to the bit.

Sizes are tensors here, so that one traced graph serves images of any size. Each has one
element and one axis, since the exporter rounds a float64 without axes to float32.
"""

import torch
from torch import Tensor

from ...datasets.transforms.geometric import ExactResize


def to_grey(image: Tensor) -> Tensor:
    """OpenCV's ``COLOR_BGR2GRAY``, from (H, W, 3) to (H, W, 1). Floats hold these sums exactly."""
    blue, green, red = image.float().permute(2, 0, 1)
    # onnxruntime is slow on a last axis of one, so that comes at the end.
    sums = 3735 * blue + 19235 * green + 9798 * red + 2**14
    return (sums / 2**15).floor().to(torch.uint8)[..., None]


def sides_of(image: Tensor) -> Tensor:
    """Height and width, in float64."""
    return torch._shape_as_tensor(image)[:2].double()


def factor_of(resize: ExactResize, image: Tensor) -> Tensor:
    size = torch.tensor([resize.factor or resize.longest_side], dtype=torch.float64)
    return size if resize.factor else size / sides_of(image).amax(0, keepdim=True)


def exact_resize(resize: ExactResize, image: Tensor) -> Tensor:
    """What this step makes of an (H, W, C) image."""
    if resize.factor == 1:
        return image
    factor, old = factor_of(resize, image), sides_of(image)
    new = (old * factor).round().clamp(min=1)
    by_area = factor < 1 if resize.antialias else None
    # The sums of the first axis fit float32, and those of the second float64.
    sums, units = image, []
    for axis, dtype in enumerate([torch.float32, torch.float64]):
        rows, weights, unit = _taps(old[axis : axis + 1], new[axis : axis + 1], by_area)
        sums = weights[:, None].to(dtype) @ sums.flatten(1)[rows].to(dtype)
        sums = sums.reshape(rows.shape[0], -1, image.shape[2]).transpose(0, 1)
        units.append(unit)
    total = units[0] * units[1]
    return ((sums + (total / 2).floor()) / total).floor().to(torch.uint8)


def _taps(old: Tensor, new: Tensor, by_area: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    """For each new row, the old rows that it reads and their integer weights; and their sum."""
    places = torch.arange(new.long()[0])[:, None].double()  # type: ignore[call-overload]
    taps = torch.arange(2 if by_area is None else (old / new).ceil().long()[0] + 1).double()  # type: ignore[arg-type]
    # OpenCV's INTER_LINEAR_EXACT rounds its two weights to eight bits.
    step = torch.ones_like(old) / (new / old)
    centres = (step * (places + 0.5) - 0.5).clamp(min=0).minimum(old - 1)
    rows, unit = centres.floor() + taps, torch.tensor([256], dtype=torch.float64)
    share = (256 * (centres - centres.floor())).round()
    weights = (taps == 0).double() * (256 - share) + (taps == 1).double() * share
    if by_area is not None:
        starts = places * old
        covered = (starts / new).floor() + taps
        overlap = (starts + old).minimum((covered + 1) * new) - starts.maximum(covered * new)
        rows, unit = torch.where(by_area, covered, rows), torch.where(by_area, old, unit)
        weights = torch.where(by_area, overlap.clamp(min=0), weights)
    return rows.minimum(old - 1).long(), weights, unit
