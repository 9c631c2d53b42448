"""One run of a grid, in a folder of its own, picked up wherever it stopped."""

import ast
import contextlib
import io
import json
import statistics
import warnings
from pathlib import Path
from typing import Any

import torch
from mmengine import Config
from mmengine.hooks import Hook
from mmengine.runner import Runner

from ..evaluation.coco import class_scores

_SETTINGS, _CURVE, _RESULT = "settings.txt", "curve.json", "result.json"


def prepare(folder: Path, cfg: Config, seed: int, curve: bool) -> None:
    """Records the run's settings, or checks them against those that it was started with."""
    cfg.randomness.seed = seed
    cfg.train_cfg.val_interval = 1
    if not curve:
        cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
    path, text = folder / _SETTINGS, repr(cfg.to_dict())
    if path.is_file() and path.read_text(encoding="utf-8") != text:
        raise FileExistsError(
            f"{folder} holds a run with other settings or data; choose another --work-dir"
        )
    folder.mkdir(parents=True, exist_ok=True)
    _write(path, text)


def result(folder: Path) -> dict | None:
    """``AP50`` and ``AP75``, and both by ``class`` and by ``epoch``; None until the run ends."""
    return _read(folder / _RESULT)


def finish(folder: Path, threads: int) -> None:
    """Trains to the last epoch, and scores that one."""
    torch.set_num_threads(threads)
    warnings.filterwarnings("ignore", "Multi-processing start method")  # this worker was spawned
    cfg = Config(ast.literal_eval((folder / _SETTINGS).read_text(encoding="utf-8")))
    cfg.dump(folder / "config.py")  # for `equiplug test`
    cfg.work_dir, cfg.resume = str(folder), True
    cfg.visualizer.name = str(folder)  # mmengine shares objects of one name within a process
    cfg.test_evaluator.outfile_prefix = str(folder / "detections")
    # mmengine keeps its own copy of the log in the folder.
    with contextlib.redirect_stdout(io.StringIO()):
        runner = Runner.from_cfg(cfg)
        runner.register_hook(_CurveHook(folder / _CURVE))
        runner.train()
        runner.test()
    classes = class_scores(Path(cfg.test_evaluator.ann_file), folder / "detections.bbox.json")
    means = {metric: statistics.mean(scores.values()) for metric, scores in classes.items()}
    _write(
        folder / _RESULT, json.dumps({**means, "class": classes, "epoch": _read(folder / _CURVE)})
    )


class _CurveHook(Hook):
    def __init__(self, path: Path) -> None:
        self.path = path

    def after_val_epoch(self, runner: Runner, metrics: Any = None) -> None:
        curve = _read(self.path) or {"AP50": {}, "AP75": {}}
        for metric, points in curve.items():
            points[str(runner.epoch)] = metrics.get(f"coco/bbox_mAP_{metric[2:]}", 0.0)
        _write(self.path, json.dumps(curve))


def _read(path: Path) -> dict | None:
    return json.loads(path.read_text(encoding="utf-8")) if path.is_file() else None


def _write(path: Path, text: str) -> None:
    partial = path.with_name(f".{path.name}.partial")
    partial.write_text(text, encoding="utf-8")
    partial.replace(path)
