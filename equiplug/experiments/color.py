"""The experiments of Lieuw A Soe's "Color Equivariant Object Detection".

A run's config has three sources in ``configs/color``: the preset gives the heads and the
schedule, the variant gives the symmetry, and the experiment gives the data.
"""

import json
import statistics
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mmengine import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..engine.options import apply_options
from ..evaluation.coco import class_scores
from ..paths import carried
from ..staging import write_text
from .color_summary import summarise
from .experiment import Experiment, Results
from .runs import read_json

MAIN_MODELS = ("ST", "GS", "CIB", "CEB", "CI", "CE")
MODELS = (*MAIN_MODELS, "CIBm", "CEBm")
#: Each preset's config, and what the backbone's widths are divided by.
_PRESETS = {"quick": ("digits-quick", 4), "wide": ("digits-wide", 1), "full": ("digits", 1)}


@dataclass(frozen=True, kw_only=True)
class ColorExperiment(Experiment):
    """An experiment on detectors, whose ``flag`` is an option of its data command."""

    #: The name of its ``equiplug data`` command and of its config.
    data: str
    arguments: tuple[str, ...] = ()
    models: tuple[str, ...] = MAIN_MODELS
    #: What the rows of its second table are: ``"class"``, ``"epoch"`` or nothing.
    detail: str = ""
    #: How many training images the quick and wide presets see.
    quick_images: int = 5900

    @property
    def choices(self) -> tuple[str, ...]:
        return MODELS

    def data_command(self, value: str, source: Path | None) -> list[str]:
        command = [self.data, *self.arguments]
        if self.flag:
            command += [f"--{self.flag}", value]
        if source:
            flag = {"voc128": [], "chess": ["--kaggle"]}.get(self.data, ["--mnist"])
            command += [*flag, str(source)]
        elif self.data == "voc128":
            raise ValueError("it needs --source, the folder of VOC2012")
        return command

    def config(self, model: str, value: str, preset: str, data_root: Path, options: dict) -> Config:
        name, width_divisor = _PRESETS[preset]
        cfg, data = _config("ci", name), _config("ci", self.data)
        _use_variant(cfg.model, _config(model.lower(), "digits").model, width_divisor)
        cfg.model.rpn_head.anchor_generator = data.model.rpn_head.anchor_generator
        cfg.model.roi_head.bbox_head.num_classes = data.model.roi_head.bbox_head.num_classes
        for split in ("train", "val", "test"):
            cfg[f"{split}_dataloader"] = data[f"{split}_dataloader"]
            cfg[f"{split}_dataloader"].dataset.data_root = str(data_root)
        for split in ("val", "test"):
            cfg[f"{split}_evaluator"].ann_file = str(data_root / "annotations" / "test.json")
        if preset != "full":
            labels = read_json(data_root / "annotations" / "train.json") or {}
            cfg.train_cfg.max_epochs = max(round(self.quick_images / len(labels["images"])), 1)
            cfg.train_dataloader.batch_size = 8
        cfg.train_cfg.val_interval = 1
        if self.detail != "epoch":
            cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
        apply_options(cfg, options)
        return cfg

    def measure(self, runner: Runner, folder: Path) -> dict:
        """Returns the final ``AP50`` and ``AP75``, and both by ``class`` and by ``epoch``."""
        curve = folder / "curve.json"
        runner.register_hook(_CurveHook(curve))
        runner.train()
        (metric,) = runner.test_evaluator.metrics
        metric.outfile_prefix = str(folder / "detections")
        runner.test()
        labels = Path(runner.cfg.test_evaluator.ann_file)
        classes = class_scores(labels, folder / "detections.bbox.json")
        means = {name: statistics.mean(scores.values()) for name, scores in classes.items()}
        return {**means, "class": classes, "epoch": read_json(curve)}

    def summarise(self, results: Results, folder: Path) -> str:
        return summarise(results, self.flag, self.detail, folder / "results.png")


EXPERIMENTS = {
    "1": ColorExperiment(data="digits-longtail", detail="class"),
    "2": ColorExperiment(data="digits"),
    "3": ColorExperiment(
        data="digits-bias", flag="spread", values=("0", "12", "24", "36", "48", "60", "1e6")
    ),
    "4": ColorExperiment(
        data="chess", flag="boards", values=("64", "128", "256", "512"), quick_images=1536
    ),
    "5": ColorExperiment(data="voc128", quick_images=1536),
    "appendix": ColorExperiment(
        data="digits", models=("CIB", "CIBm", "CEB", "CEBm"), detail="epoch"
    ),
    "red": ColorExperiment(data="digits", arguments=("--hues", "red"), models=("ST", "CI")),
}


def _config(variant: str, data: str) -> Config:
    return Config.fromfile(carried("configs") / "color" / f"faster-rcnn_{variant}_{data}.py")


def _use_variant(model: Any, variant: Any, width_divisor: int) -> None:
    widths = tuple(width // width_divisor for width in variant.backbone.widths)
    model.backbone = dict(variant.backbone, widths=widths)
    model.rpn_head.update({key: variant.rpn_head[key] for key in ("rotations", "pooling")})
    roi_layer = model.roi_head.bbox_roi_extractor.roi_layer
    model.roi_head.bbox_roi_extractor = dict(
        variant.roi_head.bbox_roi_extractor, roi_layer=roi_layer, out_channels=widths[-1]
    )


class _CurveHook(Hook):
    def __init__(self, path: Path) -> None:
        self.path = path

    def after_val_epoch(self, runner: Runner, metrics: Any = None) -> None:
        curve = read_json(self.path) or {"AP50": {}, "AP75": {}}
        for metric, points in curve.items():
            points[str(runner.epoch)] = metrics.get(f"coco/bbox_mAP_{metric[2:]}", 0.0)
        write_text(self.path, json.dumps(curve))
