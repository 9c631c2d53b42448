"""Detect objects in images, videos and georeferenced rasters."""

import argparse
import sys
from pathlib import Path

from ..errors import InputError
from ..quiet import quietly
from . import config
from .allocator import keep_freed_memory
from .numbers import at_least
from .startup import quick_start

_EXAMPLES = 3


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", metavar="MODEL", help="model.safetensors, or CONFIG CHECKPOINT")
    parser.add_argument("inputs", nargs="+", metavar="INPUT", help="image, video or folder")
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the results")
    parser.add_argument(
        "--format",
        nargs="+",
        choices=["dota", "yolo", "coco", "csv"],
        default=[],
        help="also write the detections as labels, in DIR/FORMAT",
    )
    parser.add_argument(
        "--score-thr",
        type=at_least(0.0, at_most=1),
        help="default: the one that `equiplug fit` chose, or else 0.3",
    )
    parser.add_argument(
        "--tile",
        type=at_least(64),
        help="larger images are cut into tiles of this side (default: to suit the detector)",
    )
    parser.add_argument(
        "--overlap", type=at_least(0), help="more than the longest object (default: a quarter tile)"
    )
    parser.add_argument(
        "--match-size",
        action="store_true",
        help="scale each image to the training images' size: the same view at another resolution",
    )
    parser.add_argument("--no-pictures", action="store_true", help="draw no pictures or videos")
    parser.add_argument("--device", help="such as cpu or cuda:1 (default: a GPU if there is one)")
    config.add_cfg_options(parser)


def run(args: argparse.Namespace) -> None:
    keep_freed_memory()
    with quick_start(), quietly():
        cfg, weights, paths = config.read_model([args.config, *args.inputs], args.cfg_options)
        config.require_detector(cfg, "predict")
        if not paths:
            raise InputError("name an image, a video or a folder after the checkpoint")
        from ..apis.inputs import list_inputs
        from ..apis.outputs import OutputFolder
        from ..apis.predictor import Predictor

        inputs, passed_over = list_inputs(list(map(Path, paths)))
        out = OutputFolder(args.out, inputs, not args.no_pictures, list(dict.fromkeys(args.format)))
        predictor = Predictor(
            cfg, weights, args.device, args.score_thr, args.tile, args.overlap, args.match_size
        )
    for kind, files in passed_over.items():
        examples = ", ".join(map(str, files[:_EXAMPLES])) + ", ..." * (len(files) > _EXAMPLES)
        print(f"Passed over {len(files)} files {kind}: {examples}")
    if predictor.has_masks:
        print("This detector also has masks. They are not written: the results hold its boxes")
    print(out.predict(predictor))
    if out.other_sizes and not args.match_size:
        print(
            f"{out.other_sizes} images are far larger or smaller than those of training, and "
            "objects were sought at the size in pixels that they had there. If the images show the "
            "same kind of view at another resolution, add --match-size"
        )
    for failure in out.failures[:-1]:
        print(f"equiplug predict: error: {failure}", file=sys.stderr)
    if out.failures:
        count = f"{len(out.failures)} of {len(inputs)} inputs failed"
        raise InputError(f"{out.failures[-1]} ({count})")
