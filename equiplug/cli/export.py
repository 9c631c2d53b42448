"""Write a detector's backbone, neck and dense head as ONNX, and check it in onnxruntime."""

import argparse
from pathlib import Path

from ..errors import InputError
from . import config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help=config.HELP)
    parser.add_argument("checkpoint", help="checkpoint file")
    parser.add_argument("--out", type=Path, required=True, metavar="FILE.onnx")
    parser.add_argument(
        "--images", nargs="+", type=Path, default=[], help="to check on (default: two made-up ones)"
    )
    config.add_cfg_options(parser)


def run(args: argparse.Namespace) -> None:
    if args.out.suffix.lower() != ".onnx":
        raise InputError(f"--out must end in .onnx, unlike {args.out}")
    cfg = config.read(args.config, args.cfg_options)
    config.require_detector(cfg, "export")
    from ..apis.export import export

    detector = config.load_detector(cfg, args.checkpoint, score_thr=1)
    images = [detector.read(path) for path in args.images]
    images = images or [detector.sample_image(192, 256), detector.sample_image(171, 137)]
    batches = [detector.inputs(image).cpu() for image in images]
    names, errors = export(detector.model.cpu(), batches, args.out)
    for batch, error in zip(batches, errors, strict=True):
        print(f"onnxruntime agrees to {error:.1e} on {tuple(batch.shape)}")
    print(
        f"Wrote {args.out}: from images, as the data preprocessor gives them, to {', '.join(names)}"
    )
