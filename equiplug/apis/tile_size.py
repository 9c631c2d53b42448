"""Chooses which images are cut into tiles, and at what size and scale those reach the network."""

import copy
import math
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from mmengine import Config, DefaultScope
from mmengine.registry import DATASETS

from ..datasets.transforms.geometric import ExactResize
from ..engine.datasets import image_sizes
from ..errors import InputError
from .detector import Detector

#: Aerial objects keep their size as the image grows. A photograph's do not, so it is tiled late.
_ORIENTED_TILE, _UPRIGHT_TILE = 1024, 8192
#: A tile's largest feature map may take this much. The network holds about three at a time.
_FEATURE_BYTES = 200 << 20
#: An image that is this much longer than any training image shows more ground, not more detail.
_LARGER = 1.25
#: With the training images unknown, a pipeline that shrinks by more than this is not trusted.
_SMALLEST_TRUSTED_SCALE = 0.5
_PROBE = 128


def scale_of(detector: Detector, width: int, height: int) -> float:
    """By how much the test pipeline scales an image of this size."""
    blank = np.zeros((height, width) if detector.grey else (height, width, 3), np.uint8)
    (sample,) = detector.prepare([blank])["data_samples"]
    return math.sqrt(math.prod(sample.get("scale_factor", (1, 1))))


def measure_training_images(detector: Detector, cfg: Config) -> None:
    """A checkpoint may not record their size. If the config's data is at hand, that shows it."""
    is_needed = any(step.get("scale") for step in detector.steps)
    if is_needed and "image_size" not in detector.dataset_meta and cfg.get("train_dataloader"):
        with suppress(InputError, OSError), DefaultScope.overwrite_default_scope(detector.scope):
            dataset = DATASETS.build(cfg.train_dataloader.dataset)
            detector.dataset_meta |= image_sizes(dataset)


def at_training_size(detector: Detector) -> Detector:
    """The same model, behind a pipeline that gives each image the median training image's size."""
    if not (size := detector.dataset_meta.get("image_size")):
        raise InputError("the size cannot be matched: the checkpoint does not record it")
    side = round(max(size) * scale_of(detector, *map(round, size)))
    return _resized(detector, longest_side=side, antialias=True)


class TileSize:
    """The tiles of one detector.

    A pipeline that resizes to a fixed size would shrink a tile, or enlarge it, by a scale that
    training never showed. Tiles therefore get the scale that the median training image got.

    Args:
        tile: The side that the user asked for.
        default: The side that the config suggests.
    """

    def __init__(
        self, detector: Detector, oriented: bool, tile: int | None, default: int | None
    ) -> None:
        self._whole = self._tiled = detector
        self.scale = scale_of(detector, _PROBE, _PROBE)
        has_fixed_size = self.scale > 1.5 * scale_of(detector, 2 * _PROBE, 2 * _PROBE)
        self._fixed_side = self.scale * _PROBE if has_fixed_size else None
        self.tile = tile or default or (_ORIENTED_TILE if oriented else _UPRIGHT_TILE)
        #: Up to this side an image goes through the pipeline whole.
        self._longest_whole: float = self.tile
        self._must_ask = False
        if not has_fixed_size:
            if not (tile or default):
                self._longest_whole = self.tile = min(self.tile, _largest_tile(detector))
        elif size := detector.dataset_meta.get("image_size"):
            self.scale = scale_of(detector, *map(round, size))
            self._tiled = _resized(detector, factor=self.scale)
            if not tile:
                is_aerial = oriented and not any(x.get("longest_side") for x in detector.steps)
                trained = _LARGER * detector.dataset_meta.get("longest_side", max(size))
                self._longest_whole = trained if is_aerial else max(trained, _UPRIGHT_TILE)
        else:
            self.scale = self.scale * _PROBE / self.tile
            self._must_ask = oriented and not tile

    def plan(self, side: int) -> tuple[Detector, int, float]:
        """For an image with this longest side: the detector, the tile, and the detector's scale."""
        scale = self._fixed_side / side if self._fixed_side else self.scale
        if self._must_ask and scale < _SMALLEST_TRUSTED_SCALE:
            raise InputError(
                f"the config's Resize would shrink this image {1 / scale:.1f} times, and the "
                "checkpoint does not say how large its training images were. Set --tile to their "
                "longer side"
            )
        if side <= self._longest_whole:
            return self._whole, side, scale
        return self._tiled, self.tile, self.scale


def _resized(detector: Detector, **settings: Any) -> Detector:
    """The same model, behind a pipeline that resizes by ``ExactResize`` with these settings."""
    changed, steps = copy.copy(detector), detector.steps
    place = next((i for i, step in enumerate(steps) if "Resize" in str(step["type"])), 0)
    others = [step for step in steps if "Resize" not in str(step["type"])]
    changed.set_steps([*others[:place], dict(type=ExactResize, **settings), *others[place:]])
    return changed


@torch.no_grad()
def _largest_tile(detector: Detector) -> int:
    """The side at which the backbone's and the neck's largest feature map fills its budget."""
    sizes = [1]

    def note(module: torch.nn.Module, inputs: Any, output: Any) -> None:
        if isinstance(output, torch.Tensor):
            sizes.append(output.numel() * output.element_size())

    hooks = [module.register_forward_hook(note) for module in detector.model.modules()]
    try:
        detector.model.extract_feat(detector.inputs(detector.sample_image(_PROBE, _PROBE)))
    finally:
        for hook in hooks:
            hook.remove()
    return max(int(_PROBE * math.sqrt(_FEATURE_BYTES / max(sizes))) // 128, 2) * 128
