"""Follows an image and its transformed copy through a detector, to find what breaks a symmetry."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine import Config
from torch import Tensor, nn

from ..apis.detector import Detector
from ..errors import InputError
from .symmetries import Symmetry

#: Rounding in float32 stays under a hundredth of this, and a broken symmetry is far over it.
TOLERANCE = 1e-3
#: Rounding can swap two boxes of nearly the same score.
MIN_KEPT = 0.95
_CURVE_SIDE = 160


class Stage(NamedTuple):
    name: str
    measure: str
    #: What breaks the symmetry here, if anything does.
    culprit: str | None


class _Call(NamedTuple):
    name: str
    inputs: list[Tensor]
    outputs: list[Tensor]


def intended_symmetries(detector: Detector) -> list[str]:
    """A stock detector is meant for none, and gets the one that its kind of boxes suggests."""
    preprocessor = detector.model.data_preprocessor
    intended = dict(
        angle=detector.scope == "mmrotate",
        hue=getattr(preprocessor, "hue", False) or hue_rotations(detector) > 1,
        light=getattr(preprocessor, "light", False),
    )
    return [name for name, is_meant in intended.items() if is_meant] or ["hue"]


def hue_rotations(detector: Detector) -> int:
    backbone = detector.model.backbone
    return getattr(getattr(backbone, "hue_shifts", backbone), "rotations", 1)


def keep_weak_boxes(cfg: Config) -> None:
    """Lowers the RPN's threshold, so that any weights give boxes to compare on any image."""
    settings = cfg.model.get("test_cfg") or {}
    if "score_thr" in settings.get("rpn", {}):
        settings["rpn"].update(score_thr=0, max_per_img=60)


@torch.no_grad()
def calibrate(detector: Detector, image: np.ndarray) -> None:
    """Fits the norms of an untrained detector to the image, so that its features do not fade."""
    norms: list[Any] = [m for m in detector.model.modules() if hasattr(m, "running_var")]
    for norm in norms:
        norm.train().momentum = 1.0
    detector(image)
    detector.model.eval()


@torch.no_grad()
def audit(
    detector: Detector, image: np.ndarray, symmetry: Symmetry, counts: dict[str, np.ndarray]
) -> list[Stage]:
    """Measures each stage's features on the image, and judges what ``count_detections`` found."""
    images = symmetry.act(image)
    first, second = (_record(detector, x) for x in images)
    pairs = list(zip(first, second, strict=False))

    def error(before: list[Tensor], after: list[Tensor]) -> float:
        errors = (_error(*pair, symmetry) for pair in zip(before, after, strict=False))
        return max(errors, default=0)

    def culprit(*parts: str) -> str:
        """The first module in these parts whose input obeys a law and whose output does not."""
        for a, b in pairs:
            inside = a.name.split(".")[0] in parts and a.inputs
            if inside and error(a.inputs, b.inputs) < TOLERANCE <= error(a.outputs, b.outputs):
                return f"{a.name} ({type(detector.model.get_submodule(a.name)).__name__})"
        return " or ".join(parts)

    prepared = [[detector.prepare([x])["inputs"][0][None].float()] for x in images]
    errors = {"test pipeline": error(*prepared)}
    errors["data_preprocessor"] = error(*([detector.inputs(x)] for x in images))
    errors |= {
        a.name: error(a.outputs, b.outputs) for a, b in pairs if a.name in ("backbone", "neck")
    }
    stages = [
        Stage(name, f"relative error {value:.1e}", None if value < TOLERANCE else culprit(name))
        for name, value in errors.items()
    ]
    heads = [name for name, _ in detector.model.named_children() if name.endswith("head")]
    for name, (kept, total) in counts.items():
        cause = None if kept >= MIN_KEPT * total else culprit(*heads)
        stages.append(Stage(name, f"{kept} of {total} kept", cause))
    return stages


def count_detections(
    detector: Detector, symmetry: Symmetry, images: Sequence[np.ndarray | Path]
) -> dict[str, np.ndarray]:
    """The kept and the total detections. Several images are also cropped and batched."""
    counts, rng = defaultdict[str, Any](int), np.random.default_rng(0)
    for start in range(0, len(images), 4):
        batch = [detector.read(x) if isinstance(x, Path) else x for x in images[start : start + 4]]
        for image in batch:
            counts["boxes"] += np.array(symmetry.count_kept(detector.batch, [image]))
        if len(images) > 1:
            sizes = (rng.integers(np.array(x.shape[:2]) * 2 // 3, x.shape[:2]) + 1 for x in batch)
            crops = [x[:h, :w].copy() for x, (h, w) in zip(batch, sizes, strict=True)]
            counts["batches of crops"] += np.array(symmetry.count_kept(detector.batch, crops))
    if not counts["boxes"][1]:
        raise InputError("the detector finds nothing here, so there is nothing to compare")
    return counts


def _record(detector: Detector, image: np.ndarray) -> list[_Call]:
    """The first call of each module, in the order in which those calls end."""
    calls: dict[str, _Call] = {}
    inputs: dict[str, list[Tensor]] = {}

    def watch(name: str, module: nn.Module) -> Iterator[Any]:
        def entered(_: nn.Module, args: Any) -> None:
            if name not in inputs:
                inputs[name] = list(_maps(args))

        def left(_: nn.Module, args: Any, output: Any) -> None:
            if name not in calls:
                calls[name] = _Call(name, inputs[name], list(_maps(output)))

        yield module.register_forward_pre_hook(entered)
        yield module.register_forward_hook(left)

    hooks = [hook for pair in detector.model.named_modules() for hook in watch(*pair)]
    try:
        detector(image)
        return list(calls.values())
    finally:
        for hook in hooks:
            hook.remove()


def _maps(value: Any) -> Iterator[Tensor]:
    """A few channels of each feature map, copied because later layers may work in place."""
    if isinstance(value, Tensor) and value.dim() >= 4:
        yield value[:, :: max(value.shape[1] // 4, 1)].to("cpu", copy=True)
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _maps(part)


def _error(x: Tensor, after: Tensor, symmetry: Symmetry) -> float:
    """The relative error under whichever transformation law fits best."""
    fitting = (law for law in symmetry.laws(x) if law.shape == after.shape)
    gap = min((float((law - after).norm()) for law in fitting), default=math.inf)
    return (gap / max(float(x.norm()), 1e-30)) if not math.isnan(gap) else math.inf


@torch.no_grad()
def error_curve(detector: Detector, image: np.ndarray, symmetry: Symmetry) -> dict[int, float]:
    """The relative error of the finest map's lengths at every 15 degrees, on the image's middle."""
    data = detector.prepare([image])
    pixels = data["inputs"][0].float()
    side = min(_CURVE_SIDE, *pixels.shape[1:])
    for dim in (1, 2):
        pixels = pixels.narrow(dim, (pixels.shape[dim] - side) // 2, side)

    def lengths(degrees: int) -> Tensor:
        batch = detector.model.data_preprocessor(
            dict(data, inputs=[symmetry.warp(pixels, degrees)])
        )
        finest = detector.model.extract_feat(batch["inputs"])[0]
        return symmetry.unwarp(finest.norm(dim=2) if finest.dim() == 5 else finest, degrees)

    upright = lengths(0)
    return {x: float((lengths(x) - upright).norm() / upright.norm()) for x in range(0, 360, 15)}
