"""A config's detector, with its weights and its test pipeline."""

from pathlib import Path
from typing import Any

import torch
from mmengine import Config, init_default_scope
from mmengine.dataset import Compose
from mmengine.device import get_device
from mmengine.registry import MODELS
from mmengine.runner import load_checkpoint

from ..datasets.pipelines import pipeline_of

_LABEL_STEPS = ("LoadAnnotations", "ConvertBoxType")


class Detector:
    def __init__(self, cfg: Config, checkpoint: str) -> None:
        init_default_scope(cfg.get("default_scope", "mmdet"))
        self.model = MODELS.build(cfg.model)
        load_checkpoint(self.model, checkpoint, map_location="cpu", strict=True)
        self.model.to(get_device()).eval()
        steps = pipeline_of(cfg.test_dataloader)
        self.pipeline = Compose([s for s in steps if not str(s["type"]).endswith(_LABEL_STEPS)])

    @torch.no_grad()
    def __call__(self, image: Path) -> Any:
        """``InstanceData`` with ``bboxes`` in the image's own pixels, ``scores`` and ``labels``."""
        data = self.pipeline(dict(img_path=str(image), img_id=0))
        batch = {key: [value] for key, value in data.items()}
        return self.model.test_step(batch)[0].pred_instances.cpu()

    def centres(self, image: Path) -> Any:
        """An array with a row of (x, y, score) for each upright or oriented box."""
        found = self(image)
        boxes = getattr(found.bboxes, "tensor", found.bboxes)
        points = boxes[:, :2] if boxes.shape[1] == 5 else boxes.unflatten(1, (-1, 2)).mean(dim=1)
        return torch.cat([points, found.scores[:, None]], dim=1).numpy()
