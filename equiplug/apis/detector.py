"""A config's detector, with its weights and its test pipeline."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from mmdet.structures.bbox import get_box_tensor
from mmengine import Config, DefaultScope
from mmengine.dataset import Compose, pseudo_collate
from mmengine.device import get_device
from mmengine.registry import MODELS

from ..datasets.formats.images import read_image
from ..datasets.transforms.pipelines import find_step, pipeline_of
from ..engine.checkpoints import load_weights, read_checkpoint
from ..structures.boxes import to_quads

_LABEL_STEPS = ("LoadAnnotations", "ConvertBoxType")


class Detections(NamedTuple):
    """Detections in an image's own pixels. Boxes have 4 numbers, or 5 if they are oriented."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray

    def take(self, index: np.ndarray) -> "Detections":
        return Detections(*(values[index] for values in self))

    def shifted(self, x: float, y: float) -> "Detections":
        offsets = (x, y, x, y) if self.boxes.shape[1] == 4 else (x, y, 0, 0, 0)
        return self._replace(boxes=self.boxes + np.array(offsets, self.boxes.dtype))

    def centres(self) -> np.ndarray:
        return to_quads(self.boxes).mean(axis=1)


class Detector:
    """Runs the model once on each whole image. ``Predictor`` adds tiles and thresholds."""

    def __init__(
        self, cfg: Config, checkpoint: str | None, device: str | torch.device | None = None
    ) -> None:
        """Without a checkpoint the weights are random."""
        self.scope = cfg.get("default_scope") or "mmdet"
        with DefaultScope.overwrite_default_scope(self.scope):
            self.model = MODELS.build(cfg.model)
        saved = {}
        if checkpoint is not None:
            saved = read_checkpoint(checkpoint)
            load_weights(self.model, saved, checkpoint)
        self.model.to(device or get_device()).eval()
        #: What is known of the training set.
        self.dataset_meta = {
            **(cfg.test_dataloader.dataset.get("metainfo") or {}),
            **(saved.get("meta", {}).get("dataset_meta") or {}),
        }
        #: Empty if neither checkpoint nor config names them.
        self.classes = list(self.dataset_meta.get("classes", ()))
        self.heading = any(getattr(part, "heading", False) for part in self.model.children())
        steps = pipeline_of(cfg.test_dataloader)
        steps = [step for step in steps if not str(step["type"]).endswith(_LABEL_STEPS)]
        first = find_step(steps, "LoadImage")
        self.grey = steps[first].get("color_type") == "grayscale"
        self._is_float = steps[first].get("to_float32", False)
        self.set_steps(steps[first + 1 :])

    def set_steps(self, steps: list[dict]) -> None:
        """Sets the part of the test pipeline that follows loading."""
        with DefaultScope.overwrite_default_scope(self.scope):
            self.steps, self._pipeline = steps, Compose(steps)

    def read(self, path: Path) -> np.ndarray:
        """The pixels, with the channels that the pipeline loads."""
        return read_image(path, self.grey)

    def __call__(self, pixels: np.ndarray) -> Detections:
        return self.batch([pixels])[0]

    def prepare(self, images: Sequence[np.ndarray]) -> dict:
        """The batch that the test pipeline makes of them."""
        images = [x.astype(np.float32) if self._is_float else x for x in images]
        # The scale factor serves a pipeline that does not resize.
        items = [
            dict(img=x, img_shape=x.shape[:2], ori_shape=x.shape[:2], scale_factor=(1.0, 1.0))
            for x in images
        ]
        return pseudo_collate([self._pipeline(item) for item in items])

    def inputs(self, pixels: np.ndarray) -> torch.Tensor:
        """What the backbone gets for this image."""
        return self.model.data_preprocessor(self.prepare([pixels]))["inputs"]

    def sample_image(self, height: int, width: int) -> np.ndarray:
        """Seeded blobs of several sizes, with the channels that the pipeline loads."""
        rng = np.random.default_rng(0)
        blobs = (rng.normal(size=(height // n + 2, width // n + 2, 3)) for n in (4, 12, 32))
        noise = sum(cv2.resize(x, (width, height), interpolation=cv2.INTER_CUBIC) for x in blobs)
        pixels = np.clip(128 + 35 * noise, 0, 255).astype(np.uint8)
        return pixels[..., 0].copy() if self.grey else pixels

    @torch.inference_mode()
    def batch(self, images: Sequence[np.ndarray]) -> list[Detections]:
        samples = self.model.test_step(self.prepare(images))
        return [
            Detections(*(t.cpu().numpy() for t in (get_box_tensor(x.bboxes), x.scores, x.labels)))
            for x in (sample.pred_instances for sample in samples)
        ]
