"""A config's detector, with its weights and its test pipeline."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from mmdet.structures.bbox import get_box_tensor
from mmengine import Config, init_default_scope
from mmengine.dataset import Compose, pseudo_collate
from mmengine.device import get_device
from mmengine.registry import MODELS
from mmengine.runner import load_checkpoint

from ..datasets.pipelines import find_step, pipeline_of
from ..geometry.boxes import to_quads

_LABEL_STEPS = ("LoadAnnotations", "ConvertBoxType")


class Found(NamedTuple):
    """Detections in an image's own pixels. Boxes have 4 numbers, or 5 if they are oriented."""

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray

    def take(self, index: np.ndarray) -> "Found":
        return Found(*(values[index] for values in self))

    def centres(self) -> np.ndarray:
        return to_quads(self.boxes).mean(axis=1)


class Detector:
    def __init__(self, cfg: Config, checkpoint: str) -> None:
        init_default_scope(cfg.get("default_scope", "mmdet"))
        self.model = MODELS.build(cfg.model)
        saved = load_checkpoint(self.model, checkpoint, "cpu", strict=True, logger="silent")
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
        self._load, self._prepare = Compose(steps[:cut]), Compose(steps[cut:])

    def read(self, path: Path) -> np.ndarray:
        """The pixels, as the pipeline loads them."""
        try:
            return self._load(dict(img_path=str(path)))["img"]
        except (AssertionError, OSError) as error:  # mmcv asserts that decoding worked
            raise ValueError(f"{path} is not a readable image") from error

    def __call__(self, pixels: np.ndarray) -> Found:
        return self.batch([pixels])[0]

    @torch.no_grad()
    def batch(self, images: Sequence[np.ndarray]) -> list[Found]:
        # The scale factor serves a pipeline that does not resize.
        items = [
            dict(img=x, img_shape=x.shape[:2], ori_shape=x.shape[:2], scale_factor=(1.0, 1.0))
            for x in images
        ]
        samples = self.model.test_step(pseudo_collate([self._prepare(item) for item in items]))
        return [
            Found(*(t.cpu().numpy() for t in (get_box_tensor(x.bboxes), x.scores, x.labels)))
            for x in (sample.pred_instances for sample in samples)
        ]
