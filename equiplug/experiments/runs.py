"""One run of a grid, in a folder of its own, which resumes wherever it stopped."""

import ast
import contextlib
import io
import json
import warnings
from pathlib import Path

import torch
from mmengine import Config

from ..engine.runner import SafeRunner
from ..staging import write_text
from .experiment import Experiment

_SETTINGS, _RESULT = "settings.txt", "result.json"


def prepare(folder: Path, cfg: Config, seed: int) -> None:
    """Records the run's settings, or checks them against those that it was started with."""
    cfg.randomness.seed = seed
    path, text = folder / _SETTINGS, repr(cfg.to_dict())
    if path.is_file() and path.read_text(encoding="utf-8") != text:
        raise FileExistsError(
            f"{folder} holds a run with other settings or data; choose another --work-dir"
        )
    folder.mkdir(parents=True, exist_ok=True)
    write_text(path, text)


def result(folder: Path) -> dict | None:
    """Returns the run's results, or None if it has not finished."""
    return read_json(folder / _RESULT)


def finish(experiment: Experiment, folder: Path, threads: int) -> None:
    torch.set_num_threads(threads)
    warnings.filterwarnings("ignore", "Multi-processing start method")  # this worker was spawned
    cfg = Config(ast.literal_eval((folder / _SETTINGS).read_text(encoding="utf-8")))
    cfg.dump(folder / "config.py")  # for `equiplug test`
    cfg.work_dir, cfg.resume = str(folder), True
    # mmengine shares objects of one name within a process.
    cfg.visualizer = dict(cfg.get("visualizer", dict(type="Visualizer")), name=str(folder))
    # mmengine keeps its own copy of the log in the folder.
    with contextlib.redirect_stdout(io.StringIO()):
        results = experiment.measure(SafeRunner.from_cfg(cfg), folder)
    write_text(folder / _RESULT, json.dumps(results))


def read_json(path: Path) -> dict | None:
    return json.loads(path.read_text(encoding="utf-8")) if path.is_file() else None
