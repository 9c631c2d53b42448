"""Run one of the thesis's experiments over models, data sets and seeds, and tabulate it.

Run it again and it continues where it stopped.
"""

import argparse
import hashlib
import itertools
import multiprocessing
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import torch
from mmengine import DictAction

from ..experiments import color, runs
from ..experiments.summary import summarise
from . import main as equiplug
from .errors import at_least


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=color.EXPERIMENTS)
    parser.add_argument("--preset", choices=color.PRESETS, default="quick", help="default: quick")
    parser.add_argument("--models", nargs="+", choices=color.MODELS, help="default: the thesis's")
    parser.add_argument("--values", nargs="+", help="spreads (Experiment 3) or boards (4)")
    parser.add_argument("--seeds", type=at_least(1), help="how many (default: 1 quick, 5 full)")
    parser.add_argument("--source", type=Path, help="folder of MNIST, Kaggle's boards or VOC2012")
    parser.add_argument("--jobs", type=at_least(1), default=1, help="runs at a time (default: 1)")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/grid"))
    parser.add_argument(
        "--cfg-options", nargs="+", action=DictAction, default={}, metavar="KEY=VALUE"
    )
    args = parser.parse_args(argv)
    experiment = color.EXPERIMENTS[args.experiment]
    if args.values and not experiment.flag:
        parser.error(f"experiment {args.experiment} has one data set, so it takes no --values")
    if experiment.data == "voc128" and not args.source:
        parser.error("experiment 5 needs --source, the folder of VOC2012")
    models = list(dict.fromkeys(args.models or experiment.models))
    values = list(dict.fromkeys(args.values or experiment.values))
    seeds = range(args.seeds or color.PRESETS[args.preset].seeds)
    root = args.work_dir.resolve() / f"{args.experiment}-{args.preset}"

    data = {value: _make_data(experiment, value, args) for value in values}
    folders = {}
    for seed, value, model in itertools.product(seeds, values, models):
        cfg = color.run_config(experiment, model, args.preset, data[value])
        cfg.merge_from_dict(args.cfg_options)
        name = "_".join(filter(None, [model, experiment.flag + value, f"seed{seed}"]))
        folders[model, value, seed] = root / name
        try:
            runs.prepare(root / name, cfg, seed, experiment.curves)
        except FileExistsError as error:
            parser.error(str(error))

    _finish([folder for folder in folders.values() if runs.result(folder) is None], args.jobs)
    results = {
        model: {v: [runs.result(folders[model, v, s]) or {} for s in seeds] for v in values}
        for model in models
    }
    print(f"\n{summarise(experiment, results, root)}\nWrote results.md and results.png in {root}")


def _make_data(experiment: color.Experiment, value: str, args: argparse.Namespace) -> Path:
    command = [experiment.data, *experiment.arguments]
    if experiment.flag:
        command += [f"--{experiment.flag}", value]
    if args.source:
        flag = {"voc128": [], "chess": ["--kaggle"]}.get(experiment.data, ["--mnist"])
        command += [*flag, str(args.source.resolve())]
    digest = hashlib.sha256(repr(command).encode()).hexdigest()[:8]
    out = args.work_dir.resolve() / "data" / f"{experiment.data}-{digest}"
    if not out.exists():
        equiplug(["data", *command, "--out", str(out)])
    return out


def _finish(folders: list[Path], jobs: int) -> None:
    threads = max(torch.get_num_threads() // jobs, 1)
    print(f"{len(folders)} runs to go", flush=True)
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"))
    try:
        started = {pool.submit(runs.finish, folder, threads): folder for folder in folders}
        for count, future in enumerate(as_completed(started), start=1):
            future.result()
            print(f"{count}/{len(folders)} {started[future].name}", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
