"""Train a detector or a classifier."""

import argparse
from pathlib import Path

from ..errors import InputError
from . import config
from .allocator import keep_freed_memory


def add_arguments(parser: argparse.ArgumentParser) -> None:
    config.add_arguments(parser)
    config.add_device_arguments(parser)
    parser.add_argument(
        "--resume",
        nargs="?",
        const="auto",
        metavar="CHECKPOINT",
        help="continue from this checkpoint, or from the last one in the work dir",
    )
    parser.add_argument(
        "--auto-scale-lr", action="store_true", help="scale the learning rate to the batch size"
    )


def run(args: argparse.Namespace) -> None:
    keep_freed_memory()
    cfg = config.load(args)
    config.set_launcher(cfg, args)
    if args.amp:
        cfg.optim_wrapper.update(_mixed_precision())
    if args.auto_scale_lr:
        if "base_batch_size" not in cfg.get("auto_scale_lr", {}):
            raise InputError(
                f"--auto-scale-lr needs auto_scale_lr.base_batch_size in {args.config}"
            )
        cfg.auto_scale_lr.enable = True
    if args.resume == "auto":
        from ..engine.runner import latest_checkpoint

        # With nothing to resume, the config's own load_from still counts.
        args.resume = latest_checkpoint(Path(cfg.work_dir))
    if args.resume:
        config.require_checkpoint(args.resume)
        cfg.resume, cfg.load_from = True, args.resume
    config.build_runner(cfg, ["train_dataloader", "val_dataloader"]).train()


def _mixed_precision() -> dict:
    from mmengine.device import get_device

    from ..engine.bfloat16 import cpu_has_bfloat16

    if get_device() != "cpu":
        return dict(type="AmpOptimWrapper", loss_scale="dynamic")
    if not cpu_has_bfloat16():
        raise InputError("--amp needs a GPU, or a CPU with bfloat16 instructions; run without it")
    return dict(type="equiplug.Bfloat16OptimWrapper")
