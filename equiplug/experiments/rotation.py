"""The tables of Georgiou's "Clifford convolution inspired orientation equivariant CNNs".

The configs are in ``configs/rotation``. A model is named NETWORK-OP, such as ``SFCNN-mp`` or
``RotEqNet-Full-cc``, with ``-dropout`` at the end for the rows with a dropout of 0.5.
"""

import itertools
import statistics
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

import torch
from mmengine import Config
from mmengine.runner import Runner

from ..datasets.formats.patches import Patches
from ..engine.options import apply_options
from ..evaluation.report import markdown_table, mean_and_spread
from ..paths import carried
from .experiment import Experiment, Results

_OPS = {"RotEqNet": ("mp", "cc", "steerable"), "SFCNN": ("mp", "cc")}
INVARIANT = tuple(f"{net}-{op}" for net, ops in _OPS.items() for op in ops)
FULL = tuple(f"{net}-Full-{op}" for net, ops in _OPS.items() for op in ops)
_WITH_DROPOUT = (*FULL[:2], "RotEqNet-Full-cc-dropout", *FULL[2:])
#: Each schedule's batch size.
_SCHEDULES = {"chapter": 128, "weiler": 64, "cosine": 32, "muon": 32}
#: These are ours. They follow the length of a run, and rotate the digits afresh in each epoch.
_OUR_SCHEDULES = ("cosine", "muon")
#: How many images a short run trains on, whatever its model.
_IMAGES = {"quick": 24_000, "wide": 48_000}
_QUICK_WIDTHS = (8, 8, 8, 8, 16, 32)
_QUICK_BATCH, _QUICK_TESTS, _QUICK_ORIENTATIONS = 32, 10_000, 8
#: Each measure's heading, scale and decimals.
_COLUMNS = {
    "accuracy": ("accuracy (%)", 100, 2),
    "recall_vehicle": ("on vehicles alone (%)", 100, 2),
    "angle_error": ("angle error (rad)", 1, 3),
    "forward": ("forward (s)", 1, 3),
    "training": ("training step (s)", 1, 3),
}


@dataclass(frozen=True, kw_only=True)
class Table(Experiment):
    #: The arguments of its data command.
    data: tuple[str, ...] = ("mnist-rot",)
    supervised: bool = True
    flag: str = "schedule"
    values: tuple[str, ...] = ("cosine",)

    def data_command(self, value: str, source: Path | None) -> list[str]:
        if value not in _SCHEDULES:
            raise ValueError(f"its schedules are {', '.join(_SCHEDULES)}, not {value!r}")
        if self.data == ("vehicle-patches",):
            if source is None:
                raise ValueError("it needs --source, a set of vehicles in DOTA's layout")
            return [*self.data, str(source)]
        if source and "bilinear" in self.data and any(source.glob("*.[aA][mM][aA][tT]")):
            return ["mnist-rot-original", str(source)]
        return [*self.data, *(["--mnist", str(source)] if source else [])]

    def config(self, model: str, value: str, preset: str, data_root: Path, options: dict) -> Config:
        network, op = model.lower().removesuffix("-dropout").rsplit("-", 1)
        data = "vehicles" if self.data == ("vehicle-patches",) else "mnist-rot"
        cfg = Config.fromfile(carried("configs") / "rotation" / f"{network}_{op}_{data}.py")
        schedule = Config.fromfile(carried("configs") / "_base_" / f"schedule-{value}.py")
        for key in schedule:
            cfg[key] = schedule[key]
        cfg.train_dataloader.batch_size = _SCHEDULES[value]
        if value in _OUR_SCHEDULES and "--upright" not in self.data:
            cfg.train_dataloader.dataset.turn = True
        cfg.val_cfg = cfg.val_dataloader = cfg.val_evaluator = None
        cfg.train_dataloader.dataset.data_root = str(data_root)
        cfg.test_dataloader.dataset.data_root = str(data_root)
        if model.endswith("-dropout"):
            cfg.model.backbone.dropout = cfg.model.head.dropout = 0.5
        if model in _WITH_DROPOUT and not self.supervised:
            cfg.model.angle_weight = 0
            cfg.model.head.update(sine_cosine=False, logits="length")
        if preset == "full":
            apply_options(cfg, options, also_read=["timed_batches"])
            return cfg
        images = len(Patches.load(data_root / "train.npz").labels)
        if preset == "quick":
            _narrow(cfg.model)
        cfg.train_cfg.max_epochs = max(round(_IMAGES[preset] / images), 1)
        cfg.train_dataloader.batch_size = _QUICK_BATCH
        cfg.test_dataloader.dataset.indices = _QUICK_TESTS
        apply_options(cfg, options)
        if value not in _OUR_SCHEDULES and "param_scheduler" not in options:
            _compress_schedule(cfg, value, images)
        return cfg

    def measure(self, runner: Runner, folder: Path) -> dict:
        runner.train()
        return {name.removeprefix("patch/"): value for name, value in runner.test().items()}

    def summarise(self, results: Results, folder: Path) -> str:
        rows = [(m, v, runs) for m, by_value in results.items() for v, runs in by_value.items()]
        names = [name for name in _COLUMNS if any(name in runs[0] for *_, runs in rows)]

        def cell(runs: Any, name: str) -> str:
            values = [run[name] for run in runs if name in run]
            return mean_and_spread(values, *_COLUMNS[name][1:]) if values else ""

        keys = 1 if self.timed else 2
        return markdown_table(
            ["model", "schedule"][:keys] + [_COLUMNS[name][0] for name in names],
            ([m, v][:keys] + [cell(runs, name) for name in names] for m, v, runs in rows),
        )


def _narrow(model: Any) -> None:
    pools = model.neck[:1] if isinstance(model.get("neck"), list) else []
    for part in (model.backbone, *pools, model.head):
        if "orientations" in part:
            part.orientations = _QUICK_ORIENTATIONS
    if len(model.backbone.widths) == len(_QUICK_WIDTHS):  # Table 5.5's are narrow already
        width = _QUICK_WIDTHS[-1]
        model.backbone.widths, model.head.in_channels = _QUICK_WIDTHS, width
        (model.head if "hidden" in model.head else model.backbone).hidden = (width, width)
        for pool in pools:
            pool.update(in_channels=(width,), out_channels=width)


def _compress_schedule(cfg: Config, schedule: str, images: int) -> None:
    """Keeps the schedule's rates, and fits its phases to the steps of a short run."""
    loader = cfg.train_dataloader
    batches = min(loader.dataset.get("indices") or images, images) // loader.batch_size
    steps = max(cfg.train_cfg.max_epochs * batches, 1)
    (scheduler,) = cfg.param_scheduler
    if schedule == "chapter":
        # Scaled in proportion, the drop would come after a tenth of the run: too early.
        scheduler.update(by_epoch=False, milestones=[steps * 9 // 10])
    else:
        begin = steps * 15 // 40
        scheduler.update(by_epoch=False, begin=begin, gamma=0.8 ** (25 / (steps - begin)))


@dataclass(frozen=True, kw_only=True)
class Timing(Table):
    """Times a batch of 200 at full width, as the mean of 100 batches (3 in the quick preset)."""

    timed: ClassVar[bool] = True

    def config(self, model: str, value: str, preset: str, data_root: Path, options: dict) -> Config:
        settings = {
            "train_dataloader.batch_size": 200,
            "timed_batches": 100 if preset == "full" else 3,
        }
        if model.startswith("RotEqNet"):
            settings |= {"model.backbone.test_bins": 16, "model.head.test_bins": 16}
        return super().config(model, value, "full", data_root, settings | options)

    def measure(self, runner: Runner, folder: Path) -> dict:
        model, optimizer = runner.model, runner.build_optim_wrapper(runner.optim_wrapper)
        jobs = dict(
            training=lambda batch: model.train().train_step(batch, optimizer),
            forward=torch.no_grad()(lambda batch: model.eval().test_step(batch)),
        )
        batches = itertools.cycle(runner.build_dataloader(runner.cfg.train_dataloader))
        seconds: dict[str, list[float]] = {name: [] for name in jobs}
        for batch in itertools.islice(batches, runner.cfg.timed_batches + 1):
            for name, job in jobs.items():
                start = time.perf_counter()
                job(batch)
                if torch.cuda.is_initialized():
                    torch.cuda.synchronize()
                seconds[name].append(time.perf_counter() - start)
        return {name: statistics.mean(times[1:]) for name, times in seconds.items()}


EXPERIMENTS = {
    "5.2": Table(
        data=("mnist-rot", "--interpolation", "bilinear"),
        models=INVARIANT,
        values=("chapter", "weiler"),
    ),
    "5.3a": Table(supervised=False, models=INVARIANT + _WITH_DROPOUT),
    "5.3b": Table(models=_WITH_DROPOUT),
    "5.4": Table(data=("mnist-rot", "--upright"), models=_WITH_DROPOUT),
    "5.6": Table(data=("vehicle-patches",), models=FULL),
    "5.7": Timing(models=FULL),
}
