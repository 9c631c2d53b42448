"""Turns the rules' choices into ``config.py`` and the files that it reads."""

import os
from dataclasses import dataclass
from typing import Any

import torch
from mmengine import Config

from ...paths import carried
from .architectures import model_settings
from .config_text import Variable, config_text
from .data import FitData, Split
from .fine_tuning import Start
from .rules import Choices
from .run_folder import RunFolder

#: A trained model's learning rate is this share of a new one's.
_FINE_TUNING_RATE = 0.4
_MOST_WORKERS = 8


@dataclass(frozen=True)
class Recipe:
    data: FitData
    choices: Choices
    folder: RunFolder
    size: str
    front: str | None
    start: Start | None

    def files(self, minutes: float, seed: int) -> dict[str, str]:
        """The text of each file, by its name."""
        base, choices = self._base(), self.choices
        settings: dict[str, Any] = {
            "# What `equiplug fit` chose. tools/train.py runs this file as it is.": None,
            "_base_": "base.py",
            "# The data.": None,
            "classes": self.data.classes,
            **self._data_settings(),
            "# The detector.": None,
            "model": model_settings(choices, self.size, bool(self.front)),
            "predict_cfg": dict(tile=choices.tile, overlap=choices.overlap),
            "# The schedule. `equiplug fit` takes these minutes from --minutes.": None,
            "train_cfg": dict(minutes=minutes),
            "randomness": dict(seed=seed),
        }
        if self.front:
            settings["val_evaluator"] = settings["test_evaluator"] = dict(heading=True)
        if self.start:
            rate = round(_FINE_TUNING_RATE * base["optim_wrapper"]["optimizer"]["lr"], 6)
            settings["model"] = self.start.model_settings(bool(self.front))
            settings["load_from"] = str(self.start.path)
            settings["optim_wrapper"] = dict(optimizer=dict(lr=rate))
        splits = dict(train=self.data.train, val=self.data.val)
        lists = {f"{name}.txt": split.listing() for name, split in splits.items() if not split.name}
        header = {
            "# What config.py builds on. This copy keeps an upgrade from changing the run.": None
        }
        return {**lists, "base.py": config_text(header | base), "config.py": config_text(settings)}

    def _base(self) -> dict:
        name = "clifford-rcnn.py" if self.data.oriented else "faster-rcnn.py"
        base = Config.fromfile(carried("configs") / "_base_" / f"fit-{name}").to_dict()
        if self.start:
            base["model"] = self.start.model
        if torch.__version__ >= "2.4":  # Earlier versions have no fused AdamW for a CPU.
            base["optim_wrapper"]["optimizer"]["fused"] = True
        return base

    def _data_settings(self) -> dict[str, Any]:
        data, choices = self.data, self.choices
        load, labels, resize, pack = map(Variable, ("load", "labels", "resize", "pack"))
        scale: dict = dict(longest_side=choices.longest_side, antialias=True)
        if not choices.longest_side:
            scale = dict(factor=choices.scale, antialias=choices.scale < 0.5)
        cached = dict(
            type="equiplug.LoadResized", load=load, resize=resize, cache=str(self.folder.cache)
        )
        loading = [labels, cached] if choices.caches_images else [load, labels, resize]
        levels = dict(type="equiplug.RandomLevels", invert=0.3 * choices.invert)
        steps = [dict(type="equiplug.RandomColor")] * choices.recolours + [levels]
        window = dict(size=choices.window, turn=data.oriented, cut=choices.cut, transforms=steps)
        # On a CPU, loader processes would only take cores from the model.
        workers = min(os.cpu_count() or 1, _MOST_WORKERS) if choices.on_gpu else 0
        return dict(
            data=dict(
                type=f"equiplug.{'Oriented' if data.oriented else 'Upright'}Dataset",
                data_root=str(data.train.root),
                metainfo=dict(classes=Variable("classes")),
                **_given(front=self.front, skip=data.skip),
            ),
            load=dict(
                type="LoadImageFromFile", color_type="grayscale" if choices.grey else "color"
            ),
            labels=dict(type="mmdet.LoadAnnotations", box_type="qbox" if data.oriented else "hbox"),
            resize=dict(type="equiplug.ExactResize", **_given(**scale)),
            augment=[
                dict(type="equiplug.RandomWindow", **window),
                dict(type="mmdet.RandomFlip", prob=0.5),
            ],
            pack=dict(type="mmdet.PackDetInputs"),
            train_dataloader=dict(
                batch_size=choices.batch_size,
                **_given(num_workers=workers),
                dataset=self._dataset("train", data.train, [*loading, Variable("*augment"), pack]),
            ),
            val_dataloader=dict(
                dataset=self._dataset("val", data.val, [load, resize, labels, pack])
            ),
            test_dataloader=Variable("val_dataloader"),
        )

    def _dataset(self, name: str, split: Split, pipeline: list) -> dict:
        return {Variable("data"): Variable("data")} | _given(
            data_root=split.root != self.data.train.root and str(split.root),
            split=split.name,
            image_list=not split.name and str(self.folder.path / f"{name}.txt"),
            pipeline=pipeline,
        )


def _given(**settings: Any) -> dict:
    return {key: value for key, value in settings.items() if value}
