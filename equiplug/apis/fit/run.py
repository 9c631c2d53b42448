"""The steps of ``equiplug fit``: read, choose, write the config, train, score and save."""

import json
import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from time import monotonic

from mmengine import Config
from mmengine.device import get_device

from ...engine.checkpoints import read_checkpoint
from ...engine.model_file import save_model
from ...engine.runner import SafeRunner, latest_checkpoint
from ...errors import InputError
from ...quiet import quietly
from ...staging import write_text
from ..predictor import Predictor
from . import report
from .budget import Budget
from .data import FitData, read_data
from .fine_tuning import Start
from .fingerprint import take_fingerprint
from .recipe import Recipe
from .rules import choose
from .run_folder import RunFolder
from .scoring import THRESHOLDS, Example, Scores


@dataclass(frozen=True)
class Request:
    """The command's arguments."""

    data: Path
    out: Path
    minutes: float
    size: str
    val: Path | None
    front: str | None
    color: str | None
    start_from: Path | None
    seed: int
    dry_run: bool


def fit(request: Request, started: float) -> None:
    """``started`` is when the budget began, on ``time.monotonic``'s clock."""
    if request.color and request.start_from:
        raise InputError("--from keeps that model's way with colour, so leave out --color")
    data = read_data(request.data, request.val, request.front)
    start = Start(request.start_from, data.oriented) if request.start_from else None
    if start:
        data = replace(data, classes=start.order(data.classes))
    identity = {
        "data": data.digest(),
        "--size": request.size,
        "--front": request.front,
        "--from": start and str(start.path),
    }
    identity |= {"--color": request.color} if request.color else {}
    folder = RunFolder(request.out, identity)
    _say(data.summary)
    for line in data.skipped:
        print(line)
    if folder.keeps_config:
        print(
            f"Resuming from {folder.checkpoint}" if folder.checkpoint else "Keeping your config.py"
        )
    else:
        _configure(request, data, start, folder)
    if request.dry_run:
        print(
            f"Wrote {folder.config}. Without --dry-run the same command trains it, with any edits"
        )
    else:
        _train_and_report(request, data, folder, started)


def _say(topics: dict[str, str]) -> None:
    for topic, text in topics.items():
        print(f"{topic:<13}{text if text.isprintable() else repr(text)}", flush=True)


def _configure(request: Request, data: FitData, start: Start | None, folder: RunFolder) -> None:
    fingerprint = take_fingerprint(data.train.images, data.oriented)
    on_gpu = get_device() != "cpu"
    choices = choose(fingerprint, data.oriented, bool(request.front), on_gpu, request.color)
    name = "Clifford R-CNN" if data.oriented else "Faster R-CNN on a ResNet"
    reasons = dict(detector=f"{name}, size {request.size}") | choices.reasons
    if start:
        choices = replace(choices, grey=start.grey, recolours=False)
        reasons |= dict(detector=f"{name}, from {request.start_from}")
        reasons |= dict.fromkeys(["colour", "levels"], "as in that model")
    reasons["schedule"] = (
        f"as many steps as fit into --minutes {request.minutes:g}, on {get_device()}"
    )
    _say(reasons)
    recipe = Recipe(data, choices, folder, request.size, request.front, start)
    folder.write(recipe.files(request.minutes, request.seed))


def _train_and_report(request: Request, data: FitData, folder: RunFolder, started: float) -> None:
    cfg = Config.fromfile(folder.config)
    with quietly():
        # The val images are scored as `predict` sees them, and not by the runner's val loop.
        predictor = Predictor(cfg, None, score_thr=THRESHOLDS[0])
        budget = Budget(predictor, data.val.images, started, request.minutes)
        runner = _build_runner(cfg, folder)
        runner.register_hook(budget, "LOW")
        runner.train()
    checkpoint = read_checkpoint(str(latest_checkpoint(folder.work_dir)))
    predictor.detector.model.load_state_dict(checkpoint["state_dict"])
    shutil.rmtree(folder.cache, ignore_errors=True)

    labels = data.val_labels(predictor.classes)
    examples = [Example.of(image, predictor(image.path), labels) for image in budget.val]
    scores = Scores(examples, predictor.classes, predictor.heading)
    summary = scores.summary() | dict(val_images=len(examples), steps=runner.iter)
    report.write_plots(folder.path, scores, runner.message_hub.get_scalar("train/loss").data[0])
    report.write_examples(folder.path / "examples", examples, scores.score_thr)
    write_text(folder.path / "metrics.json", json.dumps(summary, indent=2) + "\n")
    cfg.merge_from_dict({"predict_cfg.score_thr": scores.score_thr})
    save_model(folder.model, cfg, checkpoint["state_dict"], checkpoint["meta"])
    _conclude(summary, data, request.out, monotonic() - started)


def _build_runner(cfg: Config, folder: RunFolder) -> SafeRunner:
    settings: dict = dict(
        val_cfg=None, val_dataloader=None, val_evaluator=None, work_dir=str(folder.work_dir)
    )
    if folder.checkpoint:
        settings |= dict(resume=True, load_from=folder.checkpoint)
    return SafeRunner.from_cfg(Config(cfg.to_dict() | settings, filename=cfg.filename))


def _conclude(summary: dict, data: FitData, out: Path, seconds: float) -> None:
    scored, total = summary["val_images"], len(data.val.images)
    images = (
        f"{total} val images"
        if scored == total
        else f"{scored} of the {total} val images, as time allowed"
    )
    print(f"\nOn {images}:\n{report.table(summary)}")
    if absent := [name for name in data.classes if name not in summary["classes"]]:
        print(f"Not scored, since these images have none: {', '.join(absent)}")
    if "angle_error" in summary:
        backwards = (
            f", and {summary['reversed']:.1f}% point backwards" if "reversed" in summary else ""
        )
        print(f"Angles are {summary['angle_error']:.1f}° off on average{backwards}")
    if summary["recall"]:
        print(f"The score threshold is {summary['score_thr']}, where F1 is best")
    else:
        print("The detector has not learned to find anything. Give it more --minutes")
    print(
        f"\nWrote model.safetensors, metrics.json, curves.png, confusion.png and examples/ "
        f"in {out}, after {seconds / 60:.1f} minutes. Next:\n"
        f"  equiplug predict {out / 'model.safetensors'} IMAGES --out found"
    )
