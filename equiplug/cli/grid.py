"""Run one of the papers' experiments over models, data sets and seeds, and tabulate it.

Those on colour-equivariant Faster R-CNN are 1 to 5, appendix and red. Those on Clifford
convolution are named after their tables, 5.2 to 5.7. A second call resumes the first.
"""

import argparse
import copy
import hashlib
import itertools
import multiprocessing
from collections.abc import Sequence
from concurrent.futures import ProcessPoolExecutor, as_completed
from pathlib import Path

import torch

from ..errors import InputError
from ..experiments import color, rotation, runs
from ..experiments.experiment import PRESETS, Experiment
from ..staging import write_text
from . import config, data, reporting_errors
from . import main as equiplug
from .allocator import keep_freed_memory
from .numbers import at_least

EXPERIMENTS: dict[str, Experiment] = {**color.EXPERIMENTS, **rotation.EXPERIMENTS}


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("experiment", choices=EXPERIMENTS)
    parser.add_argument("--preset", choices=PRESETS, default="quick", help="default: quick")
    parser.add_argument("--models", nargs="+", help="default: the paper's")
    parser.add_argument(
        "--values", nargs="+", help="spreads (Experiment 3), boards (4) or schedules (the tables)"
    )
    parser.add_argument("--seeds", type=at_least(1), help="how many (default: 1, or 5 if full)")
    parser.add_argument(
        "--source",
        type=Path,
        help="folder of MNIST, MNIST-rot, Kaggle's boards, VOC2012, or vehicles in DOTA's layout",
    )
    data.add_detector_argument(parser)
    parser.add_argument("--jobs", type=at_least(1), default=1, help="runs at a time (default: 1)")
    parser.add_argument("--work-dir", type=Path, default=Path("work_dirs/grid"))
    config.add_cfg_options(parser)
    parser.add_argument("--traceback", action="store_true", help="show where an error arose")
    args = parser.parse_args(argv)
    with reporting_errors(f"experiment {args.experiment}", args.traceback):
        _run(EXPERIMENTS[args.experiment], args)


def _run(experiment: Experiment, args: argparse.Namespace) -> None:
    models = list(dict.fromkeys(args.models or experiment.models))
    values = list(dict.fromkeys(args.values or experiment.values))
    if args.values and not experiment.flag:
        raise InputError("it has one data set, so it takes no --values")
    if unknown := set(models) - set(experiment.choices):
        raise InputError(f"its models are {', '.join(experiment.choices)}, not {min(unknown)!r}")
    if experiment.timed and args.jobs > 1:
        raise InputError("runs that are timed cannot share the machine; leave out --jobs")
    seeds = range(args.seeds or PRESETS[args.preset])
    root = args.work_dir.resolve() / f"{args.experiment}-{args.preset}"

    commands = {value: _data_command(experiment, value, args) for value in values}
    data_roots = {value: _make_data(commands[value], args.work_dir) for value in values}
    folders = {}
    for value, model in itertools.product(values, models):
        cfg = experiment.config(
            model, value, args.preset, data_roots[value], args.cfg_options or {}
        )
        for seed in seeds:
            name = "_".join(filter(None, [model, experiment.flag + value, f"seed{seed}"]))
            folders[seed, value, model] = root / name
            runs.prepare(root / name, copy.deepcopy(cfg), seed)

    # Runs go seed by seed, so that a grid stopped early has every row.
    in_order = [folders[key] for key in itertools.product(seeds, values, models)]
    _finish(experiment, [folder for folder in in_order if runs.result(folder) is None], args.jobs)
    results = {
        model: {v: [runs.result(folders[s, v, model]) or {} for s in seeds] for v in values}
        for model in models
    }
    tables = experiment.summarise(results, root)
    write_text(root / "results.md", tables)
    written = " and ".join(sorted(path.name for path in root.glob("results.*")))
    print(f"\n{tables}\nWrote {written} in {root}")


def _data_command(experiment: Experiment, value: str, args: argparse.Namespace) -> list[str]:
    try:
        command = experiment.data_command(value, args.source and args.source.resolve())
    except ValueError as error:
        raise InputError(error) from error
    if args.detector:
        if command[0] != "vehicle-patches":
            raise InputError("it has no vehicle patches, so it takes no --detector")
        command += ["--detector", *(str(Path(path).resolve()) for path in args.detector)]
    return command


def _make_data(command: list[str], work_dir: Path) -> Path:
    digest = hashlib.sha256(repr(command).encode()).hexdigest()[:8]
    out = work_dir.resolve() / "data" / f"{command[0]}-{digest}"
    if not out.exists():
        equiplug(["data", *command, "--out", str(out)])
    return out


def _finish(experiment: Experiment, folders: list[Path], jobs: int) -> None:
    threads = max(torch.get_num_threads() // jobs, 1)
    print(f"{len(folders)} runs to go", flush=True)
    pool = ProcessPoolExecutor(jobs, multiprocessing.get_context("spawn"), keep_freed_memory)
    try:
        started = {pool.submit(runs.finish, experiment, f, threads): f for f in folders}
        for count, future in enumerate(as_completed(started), start=1):
            future.result()
            print(f"{count}/{len(folders)} {started[future].name}", flush=True)
    finally:
        pool.shutdown(cancel_futures=True)
