"""The ``equiplug`` command."""

import argparse
from collections.abc import Sequence

from .. import __version__
from ..errors import InputError
from . import check, data, doctor, export, predict, test, train

_EXTRAS = {
    **dict.fromkeys(["mmengine", "mmcv", "mmcv._ext", "mmdet", "mmrotate", "cv2", "shapely"], "mm"),
    **dict.fromkeys(["huggingface_hub", "safetensors"], "timm"),
    **dict.fromkeys(["onnx", "onnxruntime"], "export"),
}


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="equiplug", description="Colour- and rotation-equivariant detectors."
    )
    root.add_argument("--version", action="version", version=f"equiplug {__version__}")
    commands = root.add_subparsers(dest="command", required=True)
    for module in (train, test, predict, data, check, doctor, export):
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    return root


def main(argv: Sequence[str] | None = None) -> None:
    root = parser()
    args = root.parse_args(argv)
    try:
        args.run(args)
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        fix = f"install equiplug's `{_EXTRAS[error.name]}` extra, and run `equiplug doctor`"
        root.exit(2, f"equiplug {args.command}: error: it needs {error.name}: {fix}\n")
    except (InputError, OSError) as error:
        root.exit(2, f"equiplug {args.command}: error: {error}\n")
