"""A config's detector, with its weights and its test pipeline."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
import torch
from mmdet.structures.bbox import get_box_tensor
from mmengine import Config, init_default_scope
from mmengine.dataset import Compose, pseudo_collate
from mmengine.device import get_device
from mmengine.registry import MODELS

from ..datasets.formats.images import image_size, unreadable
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

    def centres(self) -> np.ndarray:
        return to_quads(self.boxes).mean(axis=1)


class Detector:
    def __init__(self, cfg: Config, checkpoint: str | None) -> None:
        """Without a checkpoint the weights are random."""
        init_default_scope(cfg.get("default_scope", "mmdet"))
        self.model = MODELS.build(cfg.model)
        saved = {}
        if checkpoint is not None:
            saved = read_checkpoint(checkpoint)
            load_weights(self.model, saved, checkpoint)
        self.model.to(get_device()).eval()
        meta = saved.get("meta", {}).get("dataset_meta") or cfg.test_dataloader.dataset.get(
            "metainfo", {}
        )
        #: Empty if neither checkpoint nor config names them.
        self.classes = list(meta.get("classes", ()))
        self.heading = any(getattr(part, "heading", False) for part in self.model.children())
        steps = pipeline_of(cfg.test_dataloader)
        steps = [step for step in steps if not str(step["type"]).endswith(_LABEL_STEPS)]
        cut = find_step(steps, "LoadImage") + 1
        self._grey = steps[cut - 1].get("color_type") == "grayscale"
        self._load, self._prepare = Compose(steps[:cut]), Compose(steps[cut:])

    def read(self, path: Path) -> np.ndarray:
        """The pixels, as the pipeline loads them."""
        image_size(path)
        try:
            return self._load(dict(img_path=str(path)))["img"]
        except (AssertionError, OSError) as error:  # mmcv asserts that decoding worked
            raise unreadable(path) from error

    def __call__(self, pixels: np.ndarray) -> Detections:
        return self.batch([pixels])[0]

    def prepare(self, images: Sequence[np.ndarray]) -> dict:
        """The batch that the test pipeline makes of them."""
        # The scale factor serves a pipeline that does not resize.
        items = [
            dict(img=x, img_shape=x.shape[:2], ori_shape=x.shape[:2], scale_factor=(1.0, 1.0))
            for x in images
        ]
        return pseudo_collate([self._prepare(item) for item in items])

    def inputs(self, pixels: np.ndarray) -> torch.Tensor:
        """What the backbone gets for this image."""
        return self.model.data_preprocessor(self.prepare([pixels]))["inputs"]

    def sample_image(self, height: int, width: int) -> np.ndarray:
        """Seeded blobs of several sizes, with the channels that the pipeline loads."""
        rng = np.random.default_rng(0)
        blobs = (rng.normal(size=(height // n + 2, width // n + 2, 3)) for n in (4, 12, 32))
        noise = sum(cv2.resize(x, (width, height), interpolation=cv2.INTER_CUBIC) for x in blobs)
        pixels = np.clip(128 + 35 * noise, 0, 255).astype(np.uint8)
        return pixels[..., 0].copy() if self._grey else pixels

    @torch.no_grad()
    def batch(self, images: Sequence[np.ndarray]) -> list[Detections]:
        samples = self.model.test_step(self.prepare(images))
        return [
            Detections(*(t.cpu().numpy() for t in (get_box_tensor(x.bboxes), x.scores, x.labels)))
            for x in (sample.pred_instances for sample in samples)
        ]
