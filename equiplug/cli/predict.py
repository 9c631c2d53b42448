"""Detect objects in image files, and write pictures and predictions.json."""

import argparse
import json
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from ..apis.inputs import list_images, picture_names
from ..datasets.formats.images import image_size, read_image
from ..errors import InputError
from ..staging import write_text
from ..structures.boxes import to_quads
from . import config
from .numbers import at_least

if TYPE_CHECKING:
    from ..apis.detector import Detector

_PREDICTIONS = "predictions.json"
#: Aerial objects keep their size as the image grows. A photograph's do not, so it is tiled late.
_TILES = {"mmrotate": 1024, "mmdet": 8192}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help=config.HELP)
    parser.add_argument("checkpoint", help="checkpoint file")
    parser.add_argument("inputs", nargs="+", type=Path, metavar="INPUT", help="image or folder")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the results")
    parser.add_argument(
        "--score-thr", type=at_least(0.0, at_most=1), default=0.3, help="default: %(default)s"
    )
    parser.add_argument(
        "--tile",
        type=at_least(64),
        help="larger images are cut into tiles of this side (default: 1024 for oriented "
        "detectors, 8192 for others)",
    )
    parser.add_argument(
        "--overlap", type=at_least(0), help="more than the longest object (default: a quarter tile)"
    )
    parser.add_argument("--no-pictures", action="store_true", help=f"write only {_PREDICTIONS}")
    config.add_cfg_options(parser)


def run(args: argparse.Namespace) -> None:
    try:
        images = list_images(args.inputs, exclude=args.out)
        for image in images:
            image_size(image)
        _check_out(args.out, images)
        cfg = config.read(args.config, args.cfg_options)
        config.require_detector(cfg, "predict")
        args.tile = args.tile or _TILES.get(cfg.get("default_scope"), _TILES["mmdet"])
        args.overlap = args.tile // 4 if args.overlap is None else args.overlap
        if args.overlap > args.tile // 2:
            raise InputError(f"--overlap may be at most half of the tile, {args.tile // 2}")
        _predict(config.load_detector(cfg, args.checkpoint, args.score_thr), images, args)
    except (OSError, ValueError) as error:
        raise InputError(error) from error


def _check_out(out: Path, images: list[Path]) -> None:
    """Pictures may replace earlier pictures, but never a user's own images."""
    if any(image.resolve().parent == out.resolve() for image in images):
        raise InputError(
            f"{out} holds an input, which a picture could replace; choose another --out"
        )
    if not (out / _PREDICTIONS).is_file():
        for name in picture_names(images):
            if (out / name).exists():
                raise InputError(f"a picture would replace {out / name}; choose another --out")


def _predict(detector: "Detector", images: list[Path], args: argparse.Namespace) -> None:
    import mmcv
    from tqdm import tqdm

    from ..apis.drawing import draw
    from ..apis.tiling import detect_by_tiles

    args.out.mkdir(parents=True, exist_ok=True)
    predictions = {}
    try:
        for image, name in zip(tqdm(images, unit="image"), picture_names(images), strict=True):
            progress = partial(tqdm, unit="tile", leave=False)
            found = detect_by_tiles(
                detector, detector.read(image), args.tile, args.overlap, progress
            )
            found = found.take(found.scores >= args.score_thr)
            names = [detector.classes[i] if detector.classes else str(i) for i in found.labels]
            rows = zip(names, found.scores.tolist(), found.boxes.tolist(), strict=True)
            predictions[str(image)] = [dict(label=n, score=s, box=box) for n, s, box in rows]
            if not args.no_pictures:
                picture = read_image(image)
                draw(picture, to_quads(found.boxes), found.labels, names, detector.heading)
                mmcv.imwrite(picture, str(args.out / name))
    finally:  # a damaged file does not cost the results before it
        if predictions:
            write_text(args.out / _PREDICTIONS, json.dumps(predictions))
    count = sum(map(len, predictions.values()))
    print(f"Found {count} objects in {len(images)} images; wrote {args.out / _PREDICTIONS}")
