"""The experiments of Lieuw A Soe's thesis.

A run's config has three sources in ``configs/color``: the preset gives the heads and the
schedule, the variant gives the symmetry, and the experiment gives the data.
"""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from mmengine import Config

from ..paths import carried

THESIS_MODELS = ("ST", "GS", "CIB", "CEB", "CI", "CE")
MODELS = (*THESIS_MODELS, "CIBm", "CEBm")


class Preset(NamedTuple):
    config: str
    seeds: int
    #: What the backbone's widths are divided by.
    narrowing: int


PRESETS = {"quick": Preset("digits-quick", 1, 4), "full": Preset("digits", 5, 1)}


@dataclass(frozen=True)
class Experiment:
    #: The name of its ``equiplug data`` command and of its config.
    data: str
    #: The data sets that it compares: a flag of the data command, and its values.
    flag: str = ""
    values: tuple[str, ...] = ("",)
    arguments: tuple[str, ...] = ()
    models: tuple[str, ...] = THESIS_MODELS
    per_class: bool = False
    curves: bool = False
    #: How many training images the quick preset sees: about two minutes on one core.
    quick_images: int = 5900


EXPERIMENTS = {
    "1": Experiment("digits-longtail", per_class=True),
    "2": Experiment("digits"),
    "3": Experiment("digits-bias", "spread", ("0", "12", "24", "36", "48", "60", "1e6")),
    "4": Experiment("chess", "boards", ("64", "128", "256", "512"), quick_images=1536),
    "5": Experiment("voc128", quick_images=1536),
    "appendix": Experiment("digits", models=("CIB", "CIBm", "CEB", "CEBm"), curves=True),
    "red": Experiment("digits", arguments=("--hues", "red"), models=("ST", "CI")),
}


def _config(variant: str, data: str) -> Config:
    return Config.fromfile(carried("configs") / "color" / f"faster-rcnn_{variant}_{data}.py")


def run_config(experiment: Experiment, model: str, preset: str, data_root: Path) -> Config:
    name, _, narrowing = PRESETS[preset]
    cfg, data = _config("ci", name), _config("ci", experiment.data)
    variant = _config(model.lower(), "digits").model

    widths = tuple(width // narrowing for width in variant.backbone.widths)
    cfg.model.backbone = dict(variant.backbone, widths=widths)
    cfg.model.rpn_head.update({key: variant.rpn_head[key] for key in ("rotations", "pooling")})
    extractor = cfg.model.roi_head.bbox_roi_extractor
    cfg.model.roi_head.bbox_roi_extractor = dict(
        variant.roi_head.bbox_roi_extractor, roi_layer=extractor.roi_layer, out_channels=widths[-1]
    )

    cfg.model.rpn_head.anchor_generator = data.model.rpn_head.anchor_generator
    cfg.model.roi_head.bbox_head.num_classes = data.model.roi_head.bbox_head.num_classes
    for split in ("train", "val", "test"):
        cfg[f"{split}_dataloader"] = data[f"{split}_dataloader"]
        cfg[f"{split}_dataloader"].dataset.data_root = str(data_root)
    for split in ("val", "test"):
        cfg[f"{split}_evaluator"].ann_file = str(data_root / "annotations" / "test.json")
    if preset == "quick":
        labels = json.loads((data_root / "annotations" / "train.json").read_text(encoding="utf-8"))
        cfg.train_cfg.max_epochs = max(round(experiment.quick_images / len(labels["images"])), 1)
        cfg.train_dataloader.batch_size = 8
    return cfg
