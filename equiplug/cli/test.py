"""Score a trained detector or classifier."""

import argparse
from pathlib import Path

from ..datasets.formats.fronts import FRONTS
from ..errors import InputError
from . import config
from .numbers import at_least

_BY_DEGREES = ("hue", "angle")
_BY_FACTORS = ("white-balance", "exposure", "contrast", "saturation")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    config.add_arguments(parser, config.MODEL_HELP)
    config.add_device_arguments(parser)
    parser.add_argument("checkpoint", nargs="?", help="checkpoint file, after a config")
    parser.add_argument(
        "--data", type=Path, metavar="FOLDER", help="labelled folder to score on, in any format"
    )
    parser.add_argument(
        "--split", help="of --data (default: val, or all of a folder that has no splits)"
    )
    parser.add_argument("--front", choices=FRONTS, help="the front edge of the boxes in --data")
    parser.add_argument("--show-dir", type=Path, help="draw labels and detections into this folder")
    parser.add_argument("--out", help="save the detections in this .pkl file")
    parser.add_argument(
        "--sweep",
        choices=_BY_DEGREES + _BY_FACTORS,
        help="tabulate and plot AP against this change of the images",
    )
    parser.add_argument(
        "--degrees", nargs="+", type=int, default=(), help="the steps of a hue or angle sweep"
    )
    parser.add_argument(
        "--factors", nargs="+", type=at_least(0.01), default=(), help="the steps of another sweep"
    )


def run(args: argparse.Namespace) -> None:
    if args.out and not args.out.endswith((".pkl", ".pickle")):
        raise InputError(f"--out must end in .pkl or .pickle, unlike {args.out}")
    if args.sweep and (args.out or args.show_dir):
        raise InputError("--sweep tests many times, so it takes neither --out nor --show-dir")
    if args.degrees and args.sweep not in _BY_DEGREES:
        raise InputError(f"--degrees needs --sweep {' or '.join(_BY_DEGREES)}")
    if args.factors and args.sweep not in _BY_FACTORS:
        raise InputError(f"--factors needs --sweep {' or '.join(_BY_FACTORS)}")
    if (args.split or args.front) and not args.data:
        raise InputError("--split and --front need --data")
    cfg, weights = config.load_model(args)
    if args.data:
        from ..evaluation.folder import score_on_folder

        config.require_detector(cfg, "--data")
        split = score_on_folder(cfg, args.data, args.split, args.front)
        print(f"Scoring on {'all' if split == 'all' else f'the {split} split'} of {args.data}")
    elif weights == str(args.config):
        raise InputError(f"{weights} names no data: give a labelled folder with --data")
    if args.sweep or args.show_dir:
        config.require_detector(cfg, "--sweep" if args.sweep else "--show-dir")
    config.set_launcher(cfg, args)
    cfg.resume, cfg.load_from = False, weights
    if args.amp:
        from mmengine.device import get_device

        if get_device() == "cpu":
            raise InputError("--amp needs a GPU here, since a CPU always evaluates in float32")
        cfg.test_cfg.fp16 = True
    if args.show_dir:
        hook = dict(type="equiplug.DrawTestImages", out_dir=str(args.show_dir))
        stock = (cfg.get("default_hooks") or {}).get("visualization") or {}
        hook |= {key: stock[key] for key in ["score_thr"] if key in stock}
        cfg.custom_hooks = [*(cfg.get("custom_hooks") or ()), hook]
        kind = "Rot" if cfg.get("default_scope") == "mmrotate" else "Det"
        cfg.visualizer = cfg.get("visualizer") or dict(type=f"{kind}LocalVisualizer")
    runner = config.build_runner(cfg, ["test_dataloader"])
    if args.out:
        from mmdet.evaluation import DumpDetResults

        runner.test_evaluator.metrics.append(DumpDetResults(out_file_path=args.out))
    if args.sweep:
        from ..evaluation.sweep import sweep

        try:
            print(sweep(runner, args.sweep, Path(runner.work_dir), args.degrees or args.factors))
        except ValueError as error:
            raise InputError(f"--sweep {args.sweep}: {error}") from error
        print(f"Wrote sweep_{args.sweep}.md and sweep_{args.sweep}.png in {runner.work_dir}")
    else:
        for name, value in runner.test().items():
            print(f"{name}: {value}")
