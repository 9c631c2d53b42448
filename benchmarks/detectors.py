"""Times whole detectors beside their peers: ``python benchmarks/detectors.py``.

With random weights a detector's boxes mean nothing, so each gets a usual number of proposals, and
reports none. ``--trained`` times the oriented pair on their own weights and real images instead.
"""

import argparse
import contextlib
import copy
import io
import logging
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch
from mmdet.structures import DetDataSample
from mmengine import Config
from mmengine.optim import build_optim_wrapper
from mmengine.registry import MODELS, init_default_scope
from mmengine.structures import InstanceData
from mmrotate.structures import RotatedBoxes
from peers import with_expanded_filters
from PIL import Image
from tables import Row, print_table
from timing import Job, race, seconds

from equiplug import cli
from equiplug.apis.detector import Detector
from equiplug.apis.inputs import list_images
from equiplug.cli import config
from equiplug.paths import carried

COLOR = "faster-rcnn_ci-r50_color-fpn_1x_coco"
THESIS = "faster-rcnn_ce_digits"
RESNET_18 = {"model.backbone.depth": 18, "model.neck.in_channels": [64, 128, 256, 512]}
#: Ours proposes about 20 boxes on a crowded image of HIT-UAV, and the stock detector always 300.
ORIENTED = {
    "clifford-rcnn_hit-uav": {
        "model.test_cfg.rpn.score_thr": 0,
        "model.test_cfg.rpn.max_per_img": 30,
    },
    "oriented-rcnn_r18_hit-uav": {},
}
SILENT = {"model.test_cfg.rcnn.score_thr": 1.0}


def _untrained(name: str, options: dict) -> tuple[Config, Detector]:
    cfg = config.read(name, options | SILENT)
    return cfg, Detector(cfg, None)


def _batch(cfg: Config, count: int, height: int, width: int) -> dict:
    """Noise, with three boxes on each image."""
    mean = cfg.model.data_preprocessor.get("mean") or [0] * 3
    images = torch.randint(256, (count, len(mean), height, width), dtype=torch.uint8)
    corners = torch.tensor([[0.1, 0.2], [0.5, 0.1], [0.4, 0.6]]) * torch.tensor([width, height])
    boxes = torch.cat([corners, corners + torch.tensor([40, 20])], dim=1)
    if cfg.default_scope == "mmrotate":
        boxes = RotatedBoxes(torch.cat([corners + 20, torch.tensor([[40, 18, 0.5]] * 3)], dim=1))
    truth = InstanceData(bboxes=boxes, labels=torch.zeros(3, dtype=torch.long))
    meta = dict(img_shape=(height, width), ori_shape=(height, width), scale_factor=(1, 1))
    samples = [DetDataSample(metainfo=meta, gt_instances=truth) for _ in images]
    return dict(inputs=list(images), data_samples=samples)


def _inference(cfg: Config, model: torch.nn.Module, *shape: int) -> Job:
    data = _batch(cfg, *shape)
    model.eval()
    return torch.no_grad()(lambda: model.test_step(copy.deepcopy(data)))


def _step(cfg: Config, model: torch.nn.Module, *shape: int) -> Job:
    data, settings = _batch(cfg, *shape), copy.deepcopy(cfg.optim_wrapper)
    settings.optimizer.lr = 1e-9  # so that every step is alike
    optimizer = build_optim_wrapper(model.train(), settings)
    return lambda: model.train_step(copy.deepcopy(data), optimizer)


def _features(cfg: Config, model: torch.nn.Module, *shape: int, training: bool) -> Job:
    images = model.train(training).data_preprocessor(_batch(cfg, *shape))["inputs"]

    def run() -> None:
        with torch.set_grad_enabled(training):
            maps = model.extract_feat(images)
        if training:
            model.zero_grad()
            torch.autograd.backward(maps, [x.detach() for x in maps])

    return run


def _row(name: str, pair: list, forward: object, training: object, *shape: int) -> Row:
    def jobs(make: object) -> list[Job]:
        return [make(cfg, model, *shape) for cfg, model in pair]

    size = f"{shape[0]} x {shape[2]}x{shape[1]}"
    return Row(f"{name}, {size}", partial(jobs, forward), partial(jobs, training))


def _color_pair(name: str, options: dict) -> list:
    cfg, detector = _untrained(name, options)
    return [(cfg, detector.model), (cfg, with_expanded_filters(detector.model))]


def color_rows() -> Iterator[Row]:
    few = {"model.test_cfg.rpn.max_per_img": 100, "model.train_cfg.rcnn.sampler.num": 64}
    pair = _color_pair(COLOR, RESNET_18 | few)
    passes = partial(_features, training=False), partial(_features, training=True)
    for shape in [(1, 160, 192), (1, 384, 512)]:
        yield _row("ColorResNet-18 and ColorFPN", pair, *passes, *shape)
    yield _row("their Faster R-CNN", pair, _inference, _step, 1, 256, 320)
    pair = _color_pair(THESIS, few)
    yield _row("The thesis's CE Faster R-CNN", pair, _inference, _step, 2, 128, 128)


def invariance_rows() -> Iterator[Row]:
    def build(options: dict) -> tuple[Config, torch.nn.Module]:
        few = {"model.test_cfg.rpn.max_per_img": 100}
        cfg = config.read(carried("configs") / "_base_/fit-faster-rcnn.py", SILENT | few)
        cfg.merge_from_dict(dict(model=options))
        init_default_scope("mmdet")
        return cfg, MODELS.build(cfg.model)

    kind = "equiplug.ColorPreprocessor"
    for name, options in dict(
        light=dict(data_preprocessor=dict(type=kind)),
        hue=dict(data_preprocessor=dict(type=kind, light=False, hue=True)),
        thirds=dict(backbone=dict(rotations=3, pool_after=1)),
    ).items():
        for shape in [(9, 128, 128), (1, 384, 512)]:
            yield _row(name, [build(options), build({})], _inference, _step, *shape)


def oriented_rows() -> Iterator[Row]:
    pair = [(cfg, detector.model) for cfg, detector in map(_untrained, ORIENTED, ORIENTED.values())]
    for shape in [(4, 256, 320), (1, 512, 640)]:
        yield _row("Clifford R-CNN", pair, _inference, _step, *shape)


def print_commands(folder: Path, budget: float) -> None:
    print("\n## `equiplug predict`, without Python's start\n")
    print("| | Clifford R-CNN, Oriented R-CNN (s) | ratio |\n|---|---|---|")

    def predict(name: str, source: Path, tile: int) -> None:
        options = [f"{key}={value}" for key, value in (ORIENTED[name] | SILENT).items()]
        flags = ["--out", folder / "out", "--tile", tile, "--cfg-options", *options]
        with contextlib.redirect_stdout(io.StringIO()), contextlib.redirect_stderr(io.StringIO()):
            cli.main(list(map(str, ["predict", name, folder / f"{name}.pth", source, *flags])))

    for name, options in ORIENTED.items():
        torch.save(_untrained(name, options)[1].model.state_dict(), folder / f"{name}.pth")
    for count, height, width in [(1, 512, 640), (1, 1280, 1600)]:
        source = folder / f"{width}.png"
        Image.fromarray(np.random.randint(256, size=(height, width), dtype=np.uint8)).save(source)
        ours, peer = race([partial(predict, name, source, 640) for name in ORIENTED], budget, 3)
        print(f"| {count} x {width}x{height} | {ours:.2f}, {peer:.2f} | {peer / ours:.2f}x |")


def print_trained(ours: str, peer: str, images: Path) -> None:
    paths = list_images([images])
    pair = [
        Detector(config.read(name), file) for name, file in zip(ORIENTED, (ours, peer), strict=True)
    ]
    times = [[seconds(partial(x, x.read(path))) for x in pair] for path in [paths[0], *paths]]
    first, second = 1e3 * np.mean(times[1:], axis=0)
    print(f"An image takes {first:.0f} ms, and {second:.0f} ms in the peer: {second / first:.2f}x")


def main() -> None:
    names = ["color", "invariance", "oriented", "predict"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--seconds", type=float, default=1, help="spent on a figure, at least")
    parser.add_argument("--trained", nargs=3, metavar=("OURS.pth", "PEER.pth", "IMAGES"))
    args = parser.parse_args()
    torch.manual_seed(0)
    logging.disable(logging.WARNING)
    if args.trained:
        return print_trained(*args.trained[:2], Path(args.trained[2]))
    if "color" in args.only:
        print_table(
            "Colour detectors against the same on expanded filters", color_rows(), args.seconds, 3
        )
    if "invariance" in args.only:
        title = "The upright detector of `fit` with each invariance, against the plain one"
        print_table(title, invariance_rows(), args.seconds, 3)
    if "oriented" in args.only:
        print_table("Clifford R-CNN against Oriented R-CNN", oriented_rows(), args.seconds, 3)
    if "predict" in args.only:
        with tempfile.TemporaryDirectory() as folder:
            print_commands(Path(folder), args.seconds)


if __name__ == "__main__":
    main()
