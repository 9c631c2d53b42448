"""What the commands share: MMDetection's flags, and the config that they amend.

The mm* packages are imported on use, so that ``--help`` and ``data`` are quick and need none.
"""

import argparse
import difflib
import os
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError, describe
from ..paths import carried

if TYPE_CHECKING:
    from mmengine import Config
    from mmengine.runner import Runner

    from ..apis.detector import Detector

HELP = "config file, or the name of a shipped one"
MODEL_HELP = f"MODEL.safetensors, or else a {HELP}"


class _CfgOptions(argparse.Action):
    """mmengine's ``DictAction``, imported only if the flag is given."""

    def __call__(self, parser: Any, namespace: Any, values: Any, option: Any = None) -> None:
        from mmengine import DictAction

        for value in values:
            if "=" not in value:
                parser.error(f"--cfg-options takes KEY=VALUE, not {value!r}")
        DictAction([], self.dest)(parser, namespace, values)


def add_arguments(parser: argparse.ArgumentParser, config_help: str = HELP) -> None:
    parser.add_argument("config", type=Path, help=config_help)
    parser.add_argument("--work-dir", help="for logs and checkpoints (default: work_dirs/CONFIG)")
    add_cfg_options(parser)


def add_cfg_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--cfg-options",
        nargs="+",
        action=_CfgOptions,
        metavar="KEY=VALUE",
        help="settings that override the config's, such as train_dataloader.batch_size=8",
    )


def add_device_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--amp", action="store_true", help="use mixed precision")
    parser.add_argument(
        "--launcher",
        choices=["none", "pytorch", "slurm", "mpi"],
        default="none",
        help="what started the processes of a distributed run (on CPUs, only pytorch)",
    )
    # torch.distributed.launch passes this.
    parser.add_argument("--local-rank", "--local_rank", default="0", help=argparse.SUPPRESS)


def find(path: Path) -> Path:
    """That file, or else the shipped config of that name, with or without folder and suffix."""
    if path.is_file():
        return path
    shipped = {file.stem: file for file in sorted(carried("configs").glob("[!_]*/*.py"))}
    name = path.name.removesuffix(".py")
    if name in shipped and shipped[name].match(str(path.parent / f"{name}.py")):
        return shipped[name]
    close = "".join(f"; try {other}" for other in difflib.get_close_matches(name, shipped, 1))
    raise InputError(f"the config {path} is not a file, nor one that ships with equiplug{close}")


def read(path: str | Path, options: dict | None = None) -> "Config":
    path = find(Path(path))
    from mmengine import Config

    from ..engine.options import apply_options

    try:
        cfg = Config.fromfile(path)
    except Exception as error:  # a config is a program, and can fail in any way
        raise InputError(f"cannot read the config {path}: {describe(error)}") from error
    apply_options(cfg, options)
    return cfg


def read_model(
    words: Sequence[str | Path | None], options: dict | None = None, need_weights: bool = True
) -> tuple["Config", str | None, list[str]]:
    """Takes ``MODEL.safetensors`` or ``CONFIG CHECKPOINT`` from the front of a command's words.

    Returns the config, the file of its weights, and the words that follow.
    """
    first, *rest = (str(word) for word in words if word is not None)
    if first.lower().endswith(".safetensors"):
        from ..engine import model_file
        from ..engine.options import apply_options

        cfg, _ = model_file.read_model(first)
        apply_options(cfg, options)
        return cfg, first, rest
    if first.lower().endswith((".pth", ".pt")):
        raise InputError(f"{first} is a checkpoint: give its config first, or MODEL.safetensors")
    cfg = read(first, options)
    if rest:
        require_checkpoint(rest[0])
    elif need_weights:
        raise InputError(f"give a checkpoint after the config {first}, or MODEL.safetensors alone")
    return cfg, rest[0] if rest else None, rest[1:]


def load_model(args: argparse.Namespace, need_weights: bool = True) -> tuple["Config", str | None]:
    """``read_model`` for a command with the arguments ``config``, ``checkpoint`` and a work dir."""
    cfg, weights, rest = read_model([args.config, args.checkpoint], args.cfg_options, need_weights)
    if rest:
        raise InputError(f"{args.config} holds its weights, so leave out {rest[0]}")
    return _with_work_dir(cfg, args), weights


def load(args: argparse.Namespace) -> "Config":
    return _with_work_dir(read(args.config, args.cfg_options), args)


def _with_work_dir(cfg: "Config", args: argparse.Namespace) -> "Config":
    cfg.work_dir = args.work_dir or cfg.get("work_dir") or f"work_dirs/{Path(cfg.filename).stem}"
    return cfg


def set_launcher(cfg: "Config", args: argparse.Namespace) -> None:
    if args.launcher == "pytorch" and "RANK" not in os.environ:
        raise InputError("--launcher pytorch needs torchrun, as in `torchrun -m equiplug ...`")
    os.environ.setdefault("LOCAL_RANK", args.local_rank)
    cfg.launcher = args.launcher


def build_runner(cfg: "Config", dataloaders: Iterable[str]) -> "Runner":
    """The config's runner, once the labels that these dataloaders read are known to exist."""
    from mmengine.registry import RUNNERS

    from ..engine.runner import SafeRunner

    for name in dataloaders:
        dataset = (cfg.get(name) or {}).get("dataset", {})
        labels = os.path.join(dataset.get("data_root") or "", dataset.get("ann_file") or "")
        local = "://" not in labels and not dataset.get("backend_args")
        if dataset.get("ann_file") and local and not os.path.exists(labels):
            raise InputError(
                f"{name} reads {labels}, which does not exist. Make the data with `equiplug data`, "
                f"or set {name}.dataset.data_root"
            )
    return RUNNERS.build(cfg) if "runner_type" in cfg else SafeRunner.from_cfg(cfg)


def load_detector(cfg: "Config", checkpoint: str | None, score_thr: float) -> "Detector":
    """A detector that reports at least the boxes that score over ``score_thr``."""
    from ..apis.detector import Detector

    settings = cfg.model.get("test_cfg") or {}
    settings = settings.get("rcnn", settings)
    if "score_thr" in settings:
        settings["score_thr"] = min(settings["score_thr"], score_thr)
    return Detector(cfg, checkpoint)


def require_checkpoint(path: str) -> None:
    """Refuses a missing file before the slow building of a runner. A URL is not checked."""
    if "://" not in path and not Path(path).expanduser().is_file():
        raise InputError(f"the checkpoint {path} is not a file")


def require_detector(cfg: "Config", flag: str) -> None:
    if str(cfg.model.type).endswith("PatchClassifier"):
        raise InputError(f"{flag} is for detectors, and {cfg.filename} has a classifier")
