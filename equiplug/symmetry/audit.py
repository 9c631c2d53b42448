"""Follows an image and its turned copy through a detector, and finds where they part."""

import math
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np
import torch
from mmengine import Config
from torch import Tensor, nn

from ..apis.detector import Detections, Detector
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


def keep_weak_boxes(cfg: Config) -> None:
    """So that there are boxes to compare, whatever the weights and the image."""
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
def audit(detector: Detector, image: np.ndarray, symmetry: Symmetry) -> list[Stage]:
    images = symmetry.act(image)
    # Reduced precision is a matter of the device, not of the detector.
    with torch.backends.cudnn.flags(enabled=True, allow_tf32=False):
        (before, first), (after, second) = (_record(detector, x) for x in images)
    pairs = list(zip(first, second, strict=False))

    def error(tensors: list[Tensor], turned: list[Tensor]) -> float:
        return max(
            (_error(*pair, symmetry) for pair in zip(tensors, turned, strict=False)), default=0
        )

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
    kept, total = (
        symmetry.kept(before, after, image.shape),
        max(len(before.scores), len(after.scores)),
    )
    heads = [name for name, _ in detector.model.named_children() if name.endswith("head")]
    holds = total > 0 and kept >= MIN_KEPT * total
    return [
        *stages,
        Stage("boxes", f"{kept} of {total} follow", None if holds else culprit(*heads)),
    ]


def _record(detector: Detector, image: np.ndarray) -> tuple[Detections, list[_Call]]:
    """The boxes, and the first call of each module in the order in which those end."""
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
        return detector(image), list(calls.values())
    finally:
        for hook in hooks:
            hook.remove()


def _maps(value: Any) -> Iterator[Tensor]:
    """A few channels of each, copied because later layers may work in place."""
    if isinstance(value, Tensor) and value.dim() >= 4:
        yield value[:, :: max(value.shape[1] // 4, 1)].to("cpu", copy=True)
    elif isinstance(value, list | tuple):
        for part in value:
            yield from _maps(part)


def _error(x: Tensor, turned: Tensor, symmetry: Symmetry) -> float:
    """Under whichever law fits best."""
    fitting = (law for law in symmetry.laws(x) if law.shape == turned.shape)
    gap = min((float((law - turned).norm()) for law in fitting), default=math.inf)
    return (gap / max(float(x.norm()), 1e-30)) if gap == gap else math.inf


@torch.no_grad()
def error_curve(detector: Detector, image: np.ndarray, symmetry: Symmetry) -> dict[int, float]:
    """By degrees of turn: the relative error of the finest map's lengths, on the image's middle."""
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
