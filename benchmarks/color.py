"""Trains upright detectors on one season or laboratory, and tests them on the others.

    python benchmarks/color.py apples-ripe apples-green --out DIR --train plain light --minutes 2

Each trains on the first folder's train split, on one thread, and is scored on every folder's val
split. Finished runs in DIR are kept, and the table has all that trained on that folder.
"""

import argparse
import itertools
import json
import shutil
from collections import defaultdict
from pathlib import Path

from fitting import detect, fit, score
from mmengine import Config

from equiplug.apis.fit.data import read_data
from equiplug.datasets.transforms.color import ChangeLight, ShiftHue
from equiplug.evaluation.report import markdown_table, mean_and_spread
from equiplug.evaluation.sweep import SWEEPS

#: Ours are choices of ``--color``. The baselines amend the config of ``--color none``.
OURS, BASELINES = ["light", "hue", "both"], ["plain", "grey", "augmented", "thirds"]
COLOR_SWEEPS = {name: x for name, x in SWEEPS.items() if x.step in (ShiftHue, ChangeLight)}


def amend(cfg: Config, name: str) -> None:
    window = next(x for x in cfg.train_dataloader.dataset.pipeline if "transforms" in x)
    grey = dict(type="equiplug.ChangeLight", saturation=0)
    first = dict(grey=[grey], augmented=[dict(type="equiplug.RandomColor")])
    window["transforms"] = [*first.get(name, []), *window["transforms"]]
    if name == "grey":
        cfg.test_dataloader.dataset.pipeline.insert(1, grey)
    if name == "thirds":
        cfg.model.backbone.update(rotations=3, pool_after=1)


def measure(model: Path, folders: list[Path], classes: list[str] | None, sweeps: list[str]) -> dict:
    """AP50 on each folder, and on the first under each step of the sweeps."""

    def ap50(folder: Path, change=None) -> float:
        data = read_data(folder, None, None)
        by_class = score(data, detect(model, data, change))["classes"]
        chosen = [by_class[name]["AP50"] for name in classes or by_class]
        return sum(chosen) / len(chosen)

    scores = {folder.name: ap50(folder) for folder in folders}
    for name in sweeps:
        _, amounts, step, argument = COLOR_SWEEPS[name]
        scores[name] = [ap50(folders[0], step(**{argument: amount})) for amount in amounts]
    return scores


def report(folder: Path) -> None:
    """A sweep's cell has its lowest and its highest AP50."""
    groups = defaultdict(list)
    for path in sorted(folder.glob("*/result.json")):
        result = json.loads(path.read_text())
        groups[result["images"], result["minutes"], result["name"]].append(result["AP50"])
    columns = list(dict.fromkeys(key for runs in groups.values() for run in runs for key in run))

    def cell(runs: list[dict], key: str) -> str:
        values = [run[key] for run in runs if key in run]
        if values and key in COLOR_SWEEPS:
            return f"{min(values[0]):.1f} to {max(values[0]):.1f}"
        return mean_and_spread(values, 1) if values else ""

    rows = (
        [*map(str, key), str(len(runs)), *(cell(runs, column) for column in columns)]
        for key, runs in sorted(groups.items())
    )
    print(markdown_table(["images", "minutes", "detector", "seeds", *columns], rows))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folders", type=Path, nargs="+", help="the source, and then the targets")
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--train", nargs="+", choices=OURS + BASELINES, default=[])
    parser.add_argument("--minutes", type=float, default=2)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--images", type=int, help="train on this many only")
    parser.add_argument("--classes", nargs="+", help="score these only")
    parser.add_argument("--sweeps", nargs="+", choices=COLOR_SWEEPS, default=[])
    args = parser.parse_args()
    data, root = read_data(args.folders[0], None, None), args.out.resolve() / args.folders[0].name
    images = args.images or len(data.train.images)
    for seed, name in itertools.product(args.seeds, args.train):
        out = root / f"{name}_{images}images_{args.minutes:g}min_seed{seed}"
        model, record = out / "fit/model.safetensors", out / "result.json"
        if not model.exists():
            shutil.rmtree(out, ignore_errors=True)  # what an interrupted run left
            options = ["--minutes", args.minutes, "--seed", seed]
            options += ["--color", name if name in OURS else "none"]
            fit(data, out, args.images, options, lambda cfg, name=name: amend(cfg, name))
        known = json.loads(record.read_text())["AP50"] if record.exists() else {}
        sweeps = [sweep for sweep in args.sweeps if sweep not in known]
        if sweeps or any(folder.name not in known for folder in args.folders):
            known |= measure(model, args.folders, args.classes, sweeps)
        facts = dict(name=name, images=images, minutes=args.minutes, seed=seed, AP50=known)
        record.write_text(json.dumps(facts, indent=2))
    report(root)


if __name__ == "__main__":
    main()
