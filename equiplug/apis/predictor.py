"""A trained detector as users call it: on any image, of any size, however crowded."""

import copy
import math
import os
from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmdet.models.backbones.resnet import BasicBlock, Bottleneck, ResNet
from mmengine import Config
from PIL import Image

from ..datasets.formats.bit_depth import to_uint8
from ..datasets.formats.images import from_pillow, with_channels
from ..engine.model_file import read_model
from ..errors import InputError
from ..nn import fold_norms
from ..structures.boxes import to_quads
from .crowds import detect_all, lift_caps
from .detector import Detections, Detector
from .drawing import draw
from .tile_size import TileSize, at_training_size, measure_training_images
from .tiling import detect_by_tiles

DEFAULT_SCORE_THR = 0.3
#: In the network's pixels, an image narrower than the first holds no object, and one narrower than
#: the second is padded, since the strided layers would leave nothing of it.
TOO_NARROW, NARROW = 4, 16
GREY = 128


@dataclass(frozen=True)
class Result:
    """The objects in one image, best first. Each field has a row for each object."""

    #: ``[x1, y1, x2, y2]``, or ``[cx, cy, w, h, angle]`` in radians, in the image's own pixels.
    boxes: np.ndarray
    scores: np.ndarray
    #: Indices into the detector's ``classes``.
    labels: np.ndarray
    #: Each object's class by name.
    names: list[str]
    #: Whether ``angle`` points to the object's front.
    heading: bool = False

    def __len__(self) -> int:
        return len(self.scores)

    def above(self, score_thr: float) -> "Result":
        """Those that score at least this."""
        count = int((self.scores >= score_thr).sum())
        fields = ("boxes", "scores", "labels", "names")
        return replace(self, **{name: getattr(self, name)[:count] for name in fields})

    def draw(self, picture: np.ndarray, scale: float = 1) -> np.ndarray:
        """Draws on a uint8 BGR picture that shows the image at this scale, and returns it."""
        tags = [f"{name} {score:.2f}" for name, score in zip(self.names, self.scores, strict=True)]
        draw(picture, scale * to_quads(self.boxes), self.labels, tags, self.heading)
        return picture


class Predictor:
    """Call it on a path, a PIL image or a BGR array, or on a list of them.

    Settings that are ``None`` come from the config's ``predict_cfg``, or else from the defaults.

    Args:
        score_thr: Detections that score less are left out.
        tile: An image with a longer side is cut into tiles of this side.
        overlap: How far tiles overlap, which should be more than the longest object.
        match_size: Whether each image is first scaled to the size of the training images. That
            suits the same kind of view at another resolution.
    """

    def __init__(
        self,
        cfg: Config,
        checkpoint: str | None,
        device: str | torch.device | None = None,
        score_thr: float | None = None,
        tile: int | None = None,
        overlap: int | None = None,
        match_size: bool = False,
    ) -> None:
        cfg, saved = copy.deepcopy(cfg), cfg.get("predict_cfg") or {}
        self.score_thr = (
            saved.get("score_thr", DEFAULT_SCORE_THR) if score_thr is None else score_thr
        )
        if not 0 <= self.score_thr <= 1:
            raise InputError(f"score_thr must be from 0 to 1, not {self.score_thr}")
        if tile is not None and tile < 64:
            raise InputError(f"the tile must be at least 64 pixels, not {tile}")
        if tile and overlap is not None:
            _check_overlap(overlap, tile)

        lift_caps(cfg.model.get("test_cfg") or {}, self.score_thr)
        self.detector = Detector(cfg, checkpoint, device)
        model = self.detector.model
        if checkpoint is not None:  # Otherwise the caller may still load weights.
            fold_norms(model, (ResNet, BasicBlock, Bottleneck))
        #: Whether the model also has masks, which are not predicted here.
        self.has_masks = any("mask" in name for name, _ in model.named_modules())
        if self.has_masks and hasattr(model, "roi_head"):
            model.roi_head.mask_head = None
        self.classes, self.heading = self.detector.classes, self.detector.heading
        self.oriented = self.detector.scope == "mmrotate" or _has_oriented_head(model)
        if self.oriented:
            measure_training_images(self.detector, cfg)
        if match_size:
            self.detector = at_training_size(self.detector)
        self._tiles = TileSize(self.detector, self.oriented, tile, saved.get("tile"))
        if overlap is None:
            overlap = min(saved.get("overlap", self._tiles.tile // 4), self._tiles.tile // 2)
        self._overlap = _check_overlap(overlap, self._tiles.tile)

    def __call__(self, images: Any) -> Any:
        if isinstance(images, list | tuple):
            return [self(image) for image in images]
        return self.detect(self._pixels(images))

    def detect(self, pixels: Any, progress: Callable[[list], Iterable] = iter) -> Result:
        """On uint8 pixels with the pipeline's channels, or on a raster that is sliced like them."""
        if min(pixels.shape[:2]) < TOO_NARROW:
            return Result(*self._nothing(), [], self.heading)
        detector, tile, scale = self._tiles.plan(max(pixels.shape[:2]))
        detect = partial(self._detect_tile, detector, scale)
        found = detect_by_tiles(detect, pixels, tile, self._overlap, progress)
        found = found.take(np.argsort(-found.scores, kind="stable"))
        names = [self.classes[label] if self.classes else str(label) for label in found.labels]
        return Result(*found, names, self.heading).above(self.score_thr)

    def is_unusual_size(self, side: int) -> bool:
        """Whether the pipeline keeps a longest side that no training image came near."""
        meta = self.detector.dataset_meta
        if "image_size" not in meta or self._tiles.plan(side)[2] != self._tiles.scale:
            return False
        return not max(meta["image_size"]) / 2 <= side <= 1.5 * meta.get("longest_side", side)

    def _detect_tile(self, detector: Detector, scale: float, pixels: np.ndarray) -> Detections:
        if min(pixels.shape[:2]) * scale < TOO_NARROW or pixels.min() == pixels.max():
            return self._nothing()
        rows, columns = (max(math.ceil((NARROW / scale - x) / 2), 0) for x in pixels.shape[:2])
        if rows or columns:
            margins = [(rows, rows), (columns, columns), (0, 0)][: pixels.ndim]
            pixels = np.pad(pixels, margins, constant_values=GREY)
        return detect_all(detector, pixels).shifted(-columns, -rows)

    def _nothing(self) -> Detections:
        boxes = np.zeros((0, 5 if self.oriented else 4), np.float32)
        return Detections(boxes, np.zeros(0, np.float32), np.zeros(0, np.int64))

    def _pixels(self, image: Any) -> np.ndarray:
        if isinstance(image, str | os.PathLike):
            return self.detector.read(Path(image).expanduser())
        if isinstance(image, Image.Image):
            return from_pillow(image, self.detector.grey)
        if not isinstance(image, np.ndarray):
            raise TypeError(f"expected a path, a PIL image or an array, not {type(image).__name__}")
        has_channels = image.ndim == 3 and image.shape[2] in (1, 3, 4)
        if not (image.ndim == 2 or has_channels) or not image.size or image.dtype.kind not in "uif":
            raise InputError(
                f"expected grey (H, W) or BGR (H, W, 3) numbers, not {image.dtype} {image.shape}"
            )
        return with_channels(to_uint8(np.atleast_3d(image)[..., :3]), self.detector.grey)


def _check_overlap(overlap: int, tile: int) -> int:
    if not 0 <= overlap <= tile // 2:
        raise InputError(f"the overlap may be at most half of the tile, {tile // 2}, not {overlap}")
    return overlap


def _has_oriented_head(model: torch.nn.Module) -> bool:
    return any(hasattr(part, "heading") for part in model.children())


def load(
    path: str | os.PathLike, device: str | torch.device | None = None, **settings: Any
) -> Predictor:
    """The detector in a model file, on a GPU if there is one and ``device`` names no other.

    ``settings`` are ``score_thr``, ``tile``, ``overlap`` and ``match_size``.
    """
    if Path(path).suffix.lower() != ".safetensors":
        raise InputError(
            f"{path} is not a model file; make one with `equiplug export CONFIG CHECKPOINT --out "
            "model.safetensors`"
        )
    return Predictor(read_model(Path(path))[0], str(path), device, **settings)
