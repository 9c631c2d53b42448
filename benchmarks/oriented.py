"""Trains oriented detectors for equal time on one thread, and scores all of them with one scorer.

    python benchmarks/oriented.py DATA --out DIR --train s yolo26n --minutes 2 5

Finished runs in DIR are kept. It ends by timing every run on two threads, and writes a table and
``curves.png``. Ours spends its minutes on the whole command, and Ultralytics on training alone.
"""

import argparse
import hashlib
import itertools
import json
import shutil
import sys
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import torch
from fitting import detect, fit, run, score, write_yolo
from matplotlib.figure import Figure
from mmengine import Config, DictAction
from timing import race

import equiplug
from equiplug.apis.fit.data import FitData, read_data
from equiplug.apis.fit.fingerprint import spread_evenly
from equiplug.apis.predictor import Result
from equiplug.cli import config

OURS, MMROTATE, ULTRALYTICS = ["n", "s", "m"], ["control", "oriented-rcnn"], ["yolo26n", "yolo-r18"]
TIMED_IMAGES = 20


def swap_model(cfg: Config, name: str) -> None:
    """Puts a peer into the config that ``fit`` wrote, so that it trains on the same windows."""
    channels, width = cfg.model.backbone.in_channels, 2 * cfg.model.rpn_head.in_channels
    if name == "control":
        plain, levels = config.read("plain-rcnn_hit-uav").model, len(cfg.model.rpn_head.strides)
        if levels != 2:
            sys.exit(f"the control has two levels, and this data needs {levels}")
        cfg.model.backbone = dict(plain.backbone, in_channels=channels)
        cfg.model.neck = dict(plain.neck, out_channels=width)
        cfg.model.rpn_head.update(in_channels=width, channels=width, orientations=None)
        return
    stock = config.read("oriented-rcnn_r18_hit-uav")
    stock.model.roi_head.bbox_head.num_classes = len(cfg.classes)
    cfg.model, cfg.optim_wrapper, cfg.custom_imports = (
        stock[key] for key in ("model", "optim_wrapper", "custom_imports")
    )
    for loader in (cfg.train_dataloader, cfg.val_dataloader, cfg.test_dataloader):
        steps = loader.dataset.pipeline
        for step in (step.get("load", step) for step in steps):
            step.update(dict(color_type="color") if "color_type" in step else {})
        steps.insert(-1, dict(type="ConvertBoxType", box_type_mapping=dict(gt_bboxes="rbox")))


def train(args: argparse.Namespace, data: FitData, out: Path, facts: dict) -> list[Result]:
    """Returns the detections on the val images."""
    name, minutes, seed = facts["name"], facts["minutes"], facts["seed"]
    shutil.rmtree(out, ignore_errors=True)  # what an interrupted run left
    if name in ULTRALYTICS:
        source = write_yolo(data, out / "data", args.images, clip=True)
        settings = json.dumps(dict(imgsz=320, time=minutes / 60, seed=seed) | args.set)
        script = Path(__file__).with_name("ultralytics_peer.py")
        run(args.peer_python, script, name, source, out, settings)
        found = json.loads((out / "detections.json").read_text())
        rows = (found[f"{i}{image.path.suffix}"] for i, image in enumerate(data.val.images))
        return [Result(np.reshape(b, (-1, 5)), np.array(s), np.int64(c), []) for b, s, c in rows]

    def amend(cfg: Config) -> None:
        if name in MMROTATE:
            swap_model(cfg, name)
        cfg.merge_from_dict(args.set)

    options = ["--seed", seed, "--minutes", minutes, "--size", name if name in OURS else "s"]
    return detect(fit(data, out, args.images, options, amend), data)


def crowded_image(data: FitData) -> np.ndarray:
    """1024x1024 pixels in 100 cells, each around a val object that has no close neighbour."""
    cells, side = [], 102
    for image in data.val.images:
        centres = image.quads.mean(axis=1)
        for centre in centres:
            if (np.abs(centres - centre).max(axis=1) < side * 0.7).sum() == 1 and len(cells) < 100:
                pixels = cv2.imread(str(image.path))
                cells.append(cv2.getRectSubPix(pixels, (side, side), centre.round().tolist()))
    grid = np.resize(cells, (10, 10, side, side, 3)).astype(np.uint8).swapaxes(1, 2)
    return np.pad(grid.reshape(10 * side, -1, 3), [(2, 2), (2, 2), (0, 0)], "edge")


def load_job(out: Path, graph: str):
    """From a decoded image to boxes. Ultralytics runs in onnxruntime, and is spared any NMS."""
    if not (out / "model.onnx").exists():
        return equiplug.load(out / "fit/model.safetensors", "cpu")
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = torch.get_num_threads()
    # A pool that spins between calls would slow whichever detector runs next.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(out / f"{graph}.onnx", options)
    size = session.get_inputs()[0].shape[:1:-1]
    return lambda x: session.run(
        None, dict(images=cv2.dnn.blobFromImage(x, 1 / 255, size, swapRB=True))
    )


def report(data: FitData, folder: Path) -> None:
    """Seeds are averaged. The curves show the best settings of each detector at each time."""
    groups: dict[tuple, list] = {}
    for path in sorted(folder.glob("*/result.json")):
        result = json.loads(path.read_text()) | dict(folder=path.parent)
        key = tuple(result[field] for field in ("images", "name", "minutes", "settings"))
        groups.setdefault(key, []).append(result)
    torch.set_num_threads(2)
    folders = [results[0]["folder"] for results in groups.values()]
    jobs, crowd = [load_job(x, "model") for x in folders], crowded_image(data)
    images = (cv2.imread(str(x.path)) for x in spread_evenly(data.val.images, TIMED_IMAGES))
    times = np.mean([race([partial(job, x) for job in jobs], 0, 3) for x in images], axis=0)
    crowd_times = race([partial(load_job(x, "crowd"), crowd) for x in folders], 0, 5)

    print("| images | detector | minutes | settings | seeds | AP50 | AP75 | ms | ms, crowded |")
    print("|---" * 9 + "|")
    best: dict[str, dict] = {}
    for (key, results), seconds, crowded in zip(groups.items(), times, crowd_times, strict=True):
        scores = [np.mean([result[ap] for result in results]) for ap in ("AP50", "AP75")]
        cells = (
            *key,
            len(results),
            *(f"{value:.1f}" for value in (*scores, 1e3 * seconds, 1e3 * crowded)),
        )
        print(f"| {' | '.join(map(str, cells))} |")
        points = best.setdefault(f"{key[1]}, {key[0]} images", {})
        points[key[2]] = max(points.get(key[2], ()), (*scores, key[2], 1e3 * seconds))
    figure = Figure((9, 7), layout="constrained")
    axes = figure.subplots(2, 2, sharex="col", sharey="row")
    for name, points in best.items():
        columns = np.array([points[minutes] for minutes in sorted(points)]).T
        for row, column in itertools.product(range(2), repeat=2):
            axes[row, column].plot(columns[2 + column], columns[row], "o-", label=name)
            label = ["core-minutes of training", "ms an image"][column]
            axes[row, column].set(xlabel=label, ylabel=["AP50", "AP75"][row], xscale="log")
    axes[0, 0].legend()
    figure.savefig(folder / "curves.png")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--out", type=Path, required=True)
    parser.add_argument("--train", nargs="+", choices=OURS + MMROTATE + ULTRALYTICS, default=[])
    parser.add_argument("--minutes", nargs="+", type=float, default=[5.0])
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    parser.add_argument("--images", type=int, help="train on this many only")
    parser.add_argument(
        "--set", nargs="+", action=DictAction, default={}, help="config keys, or Ultralytics' own"
    )
    parser.add_argument("--peer-python", default=".venv-peer/bin/python", help="has Ultralytics")
    parser.add_argument("--no-report", action="store_true", help="while the machine is busy")
    args = parser.parse_args()
    data = read_data(args.data, None, None)
    images = args.images or len(data.train.images)
    settings = " ".join(f"{key}={value}" for key, value in args.set.items())
    for minutes, seed, name in itertools.product(args.minutes, args.seeds, args.train):
        facts = dict(name=name, minutes=minutes, images=images, settings=settings, seed=seed)
        digest = hashlib.sha256(repr(facts).encode()).hexdigest()[:8]
        out = args.out.resolve() / f"{name}_{minutes:g}min_seed{seed}_{digest}"
        if not (out / "result.json").exists():
            scores = score(data, train(args, data, out, facts))
            (out / "result.json").write_text(json.dumps(facts | scores, indent=2))
    if not args.no_report:
        report(data, args.out)


if __name__ == "__main__":
    main()
