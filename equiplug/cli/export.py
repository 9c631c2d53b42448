"""Write a detector as ONNX, checked in onnxruntime, or as one model file."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError
from ..staging import write_bytes
from . import config

if TYPE_CHECKING:
    from mmengine import Config


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("config", help=config.MODEL_HELP)
    parser.add_argument("checkpoint", nargs="?", help="checkpoint file, after a config")
    parser.add_argument("--out", type=Path, required=True, help="FILE.onnx or FILE.safetensors")
    parser.add_argument(
        "--score-thr", type=float, help="the lowest score to report (default: the model's, or 0.3)"
    )
    parser.add_argument(
        "--trunk", action="store_true", help="only backbone, neck and dense head, as raw maps"
    )
    parser.add_argument(
        "--images", nargs="+", type=Path, default=[], help="to check the ONNX graph on"
    )
    config.add_cfg_options(parser)


def run(args: argparse.Namespace) -> None:
    suffix = args.out.suffix.lower()
    if suffix not in (".onnx", ".safetensors"):
        raise InputError(f"--out must end in .onnx or .safetensors, unlike {args.out}")
    if args.score_thr is not None and not 0 <= args.score_thr <= 1:
        raise InputError(f"--score-thr must be from 0 to 1, not {args.score_thr}")
    cfg, weights, rest = config.read_model([args.config, args.checkpoint], args.cfg_options)
    if rest:
        raise InputError(f"{args.config} holds its weights, so leave out {rest[0]}")
    config.require_detector(cfg, "export")
    (_write_onnx if suffix == ".onnx" else _write_model)(args, cfg, str(weights))


def _write_model(args: argparse.Namespace, cfg: "Config", weights: str) -> None:
    from ..engine.checkpoints import read_checkpoint
    from ..engine.model_file import save_model

    if args.trunk or args.images:
        raise InputError(f"--trunk and --images are for ONNX, and {args.out} is a model file")
    if args.out.exists() and Path(weights).exists() and args.out.samefile(weights):
        raise InputError(f"--out would replace the weights in {weights}; choose another name")
    if args.score_thr is not None:
        cfg.merge_from_dict({"predict_cfg.score_thr": args.score_thr})
    saved = read_checkpoint(weights)
    save_model(args.out, cfg, saved.get("state_dict", saved), saved.get("meta", {}))
    print(f"Wrote {args.out}: weights, classes and config")


def _write_onnx(args: argparse.Namespace, cfg: "Config", weights: str) -> None:
    from ..apis.export.trunk import export_trunk
    from ..apis.export.whole import export_whole, obstacle
    from ..apis.predictor import Predictor

    predictor = Predictor(cfg, weights, "cpu", args.score_thr)
    detector = predictor.detector
    images = [detector.read(path) for path in args.images]
    reason = "--trunk is given" if args.trunk else obstacle(detector)
    if reason is None:
        graph, agreed, total = export_whole(detector, predictor.score_thr, images)
        print(f"onnxruntime agrees with torch on {agreed} of {total} boxes")
        contents = f"from a BGR image to the boxes that score {predictor.score_thr:g} or more"
    elif args.score_thr is not None:
        raise InputError(f"--score-thr cannot apply to a graph of raw maps, made because {reason}")
    else:
        images = images or [detector.sample_image(192, 256), detector.sample_image(171, 137)]
        batches = [detector.inputs(image) for image in images]
        graph, errors = export_trunk(detector.model, batches)
        for batch, error in zip(batches, errors, strict=True):
            print(f"onnxruntime agrees to {error:.1e} on {tuple(batch.shape)}")
        print(f"The graph ends in raw maps, not boxes, because {reason}")
        names = ", ".join(output.name for output in graph.graph.output)
        contents = f"from images, as the data preprocessor gives them, to {names}"
    args.out.parent.mkdir(parents=True, exist_ok=True)
    write_bytes(args.out, graph.SerializeToString())
    print(f"Wrote {args.out}: {contents}")
