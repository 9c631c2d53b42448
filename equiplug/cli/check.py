"""Measure a detector's symmetry from pixels to boxes, and name the first module that breaks it."""

import argparse
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..apis.inputs import list_images
from . import config
from .numbers import at_least

if TYPE_CHECKING:
    from ..apis.detector import Detector
    from ..symmetry.symmetries import Symmetry


def add_arguments(parser: argparse.ArgumentParser) -> None:
    config.add_arguments(parser, config.MODEL_HELP)
    parser.add_argument("checkpoint", nargs="?", help="checkpoint file (default: random weights)")
    parser.add_argument(
        "--symmetry",
        choices=["hue", "light", "angle"],
        help="default: each that the detector is built for, and hue for a stock upright one",
    )
    parser.add_argument(
        "--image", type=Path, action="append", help="image or folder (default: a made-up image)"
    )
    parser.add_argument("--count", type=at_least(1), default=100, help="most images to use")


def run(args: argparse.Namespace) -> None:
    cfg, args.checkpoint = config.load_model(args, need_weights=False)
    config.require_detector(cfg, "check")
    import torch

    from ..symmetry import audit, symmetries

    torch.manual_seed(0)
    paths = list_images(args.image or [])
    paths = paths[:: len(paths) // args.count or 1][: args.count]
    # A trained detector on many images is judged by the boxes that it really reports.
    as_configured = args.checkpoint and len(paths) > 1
    if not as_configured:
        audit.keep_weak_boxes(cfg)
    detector = config.load_detector(cfg, args.checkpoint, score_thr=1 if as_configured else 0)
    image = detector.read(paths[0]) if paths else detector.sample_image(171, 214)
    if not args.checkpoint:
        audit.calibrate(detector, image)
    every = dict(
        angle=symmetries.Rotation(detector.heading),
        hue=symmetries.HueShift(audit.hue_rotations(detector)),
        light=symmetries.LightChange(),
    )
    holds = []
    for name in [args.symmetry] if args.symmetry else audit.intended_symmetries(detector):
        print(f"{every[name].title}, with {args.checkpoint or 'random weights'}")
        holds.append(_report(detector, every[name], paths or [image], image, name, cfg.work_dir))
    if not all(holds):
        sys.exit(1)


def _report(
    detector: "Detector", symmetry: "Symmetry", images: list, first: Any, name: str, folder: str
) -> bool:
    from ..evaluation.report import plot
    from ..ops.precision import without_tf32
    from ..symmetry import audit

    # The rounding of TF32 would be a fault of the device, not of the detector.
    with without_tf32():
        counts = audit.count_detections(detector, symmetry, images)
        stages = audit.audit(detector, first, symmetry, counts)
    for stage in stages:
        print(f"{'BROKEN' if stage.culprit else 'ok':<8}{stage.name:<20}{stage.measure}")
    picture = Path(folder, f"check_{name}.png")
    picture.parent.mkdir(parents=True, exist_ok=True)
    errors = {str(x): [error] for x, error in audit.error_curve(detector, first, symmetry).items()}
    label = "hue of the tint" if name == "light" else name
    plot(picture, f"{label} (degrees)", {"error of the features (%)": {"features": errors}})
    print(f"Wrote {picture}")
    if culprit := next((stage.culprit for stage in stages if stage.culprit), None):
        print(f"The symmetry is first broken by {culprit}")
    else:
        print("The symmetry holds from pixels to boxes")
    return not culprit
