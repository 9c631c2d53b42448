"""Runs ``equiplug fit`` on one thread, and scores any detector's boxes."""

import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import numpy as np
import yaml
from mmengine import Config

import equiplug
from equiplug.apis.fit.data import FitData
from equiplug.apis.fit.fingerprint import spread_evenly
from equiplug.apis.fit.scoring import THRESHOLDS, Example, Scores
from equiplug.apis.predictor import Result
from equiplug.cli import main
from equiplug.datasets.formats.images import read_image

#: One thread, and for the peers the allocator's settings that our commands make for themselves.
ENVIRONMENT = dict(
    OMP_NUM_THREADS="1", MALLOC_MMAP_THRESHOLD_=str(32 << 20), MALLOC_TRIM_THRESHOLD_=str(1 << 30)
)


def run(*command: object) -> None:
    subprocess.run(list(map(str, command)), env=os.environ | ENVIRONMENT, check=True)


def write_yolo(data: FitData, folder: Path, count: int | None, clip: bool = False) -> Path:
    """The images and labels that all train on. Ultralytics drops an image with a corner outside."""
    labels = data.val_labels(data.classes)
    splits = dict(train=spread_evenly(data.train.images, count or 2**31), val=data.val.images)
    for split, images in splits.items():
        for kind in ("images", "labels"):
            (folder / kind / split).mkdir(parents=True)
        for index, image in enumerate(images):
            (folder / f"images/{split}/{index}{image.path.suffix}").symlink_to(image.path)
            if data.oriented:
                boxes = (image.oriented_quads() / image.size).reshape(-1, 8)
            else:
                low, high = (image.upright_boxes().reshape(-1, 2, 2) / image.size).swapaxes(0, 1)
                boxes = np.c_[(low + high) / 2, high - low]
            numbers = [labels[name.casefold()] for name in image.names]
            rows = np.c_[numbers, boxes.clip(0, 1) if clip else boxes]
            np.savetxt(folder / f"labels/{split}/{index}.txt", rows[~image.ignored], "%.6g")
    index = dict(train="images/train", val="images/val", names=list(data.classes))
    (folder / "data.yaml").write_text(yaml.safe_dump(index))
    return folder / "data.yaml"


def fit(
    data: FitData, out: Path, count: int | None, options: list, amend: Callable[[Config], None]
) -> Path:
    """Trains on ``count`` of the images, once ``amend`` has edited the config."""
    source = write_yolo(data, out / "data", count)
    command = [sys.executable, "-m", "equiplug", "fit", source, "--out", out / "fit", *options]
    main([*map(str, command[3:]), "--dry-run"])
    cfg = Config.fromfile(out / "fit/config.py")
    amend(cfg)
    cfg.dump(out / "fit/config.py")
    run(*command)
    return out / "fit/model.safetensors"


def detect(model: Path, data: FitData, change: Callable | None = None) -> list[Result]:
    """On the val images, after the pipeline step ``change``."""
    detector = equiplug.load(model, "cpu", score_thr=THRESHOLDS[0])
    paths = [image.path for image in data.val.images]
    return [detector(change(dict(img=read_image(x)))["img"] if change else x) for x in paths]


def score(data: FitData, results: list[Result]) -> dict:
    labels, pairs = data.val_labels(data.classes), zip(data.val.images, results, strict=True)
    return Scores([Example.of(*pair, labels) for pair in pairs], data.classes, False).summary()
