"""Measure a detector's symmetry from pixels to boxes, and name the first module that breaks it."""

import argparse
import sys
from pathlib import Path

from . import config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    config.add_arguments(parser, config.MODEL_HELP)
    parser.add_argument("checkpoint", nargs="?", help="checkpoint file (default: random weights)")
    parser.add_argument(
        "--symmetry",
        choices=["hue", "angle"],
        help="default: angle under the mmrotate scope, and otherwise hue",
    )
    parser.add_argument("--image", type=Path, help="to measure on (default: a made-up one)")


def run(args: argparse.Namespace) -> None:
    cfg, args.checkpoint = config.load_model(args, need_weights=False)
    config.require_detector(cfg, "check")
    import torch

    from ..evaluation.report import plot
    from ..symmetry import audit, symmetries

    torch.manual_seed(0)
    audit.keep_weak_boxes(cfg)
    detector = config.load_detector(cfg, args.checkpoint, score_thr=0)
    image = detector.read(args.image) if args.image else detector.sample_image(171, 214)
    name = args.symmetry or ("angle" if cfg.get("default_scope") == "mmrotate" else "hue")
    symmetry = symmetries.SYMMETRIES[name](detector)
    if not args.checkpoint:
        audit.calibrate(detector, image)

    print(f"{symmetry.title}, with {args.checkpoint or 'random weights'}")
    stages = audit.audit(detector, image, symmetry)
    for stage in stages:
        print(f"{'BROKEN' if stage.culprit else 'ok':<8}{stage.name:<20}{stage.measure}")
    picture = Path(cfg.work_dir, f"check_{name}.png")
    picture.parent.mkdir(parents=True, exist_ok=True)
    errors = {str(x): [error] for x, error in audit.error_curve(detector, image, symmetry).items()}
    plot(picture, f"{name} (degrees)", {"error of the features (%)": {"features": errors}})
    print(f"Wrote {picture}")
    if culprit := next((stage.culprit for stage in stages if stage.culprit), None):
        print(f"The symmetry is first broken by {culprit}")
        sys.exit(1)
    print("The symmetry holds from pixels to boxes")
