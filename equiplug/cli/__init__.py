"""The ``equiplug`` command."""

import argparse
import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from traceback import print_exception
from typing import NoReturn

from .. import __version__
from ..errors import InputError, describe
from . import check, data, doctor, export, fit, predict, test, train

_EXTRAS = {
    **dict.fromkeys(["mmengine", "mmcv", "mmcv._ext", "mmdet", "mmrotate", "cv2", "shapely"], "mm"),
    "rasterio": "geo",
    "huggingface_hub": "timm",
    **dict.fromkeys(["onnx", "onnxruntime"], "export"),
}


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: error: {message} (see --help)\n")


def parser() -> argparse.ArgumentParser:
    root = _Parser(prog="equiplug", description="Colour- and rotation-equivariant detectors.")
    root.add_argument("--version", action="version", version=f"equiplug {__version__}")
    commands = root.add_subparsers(dest="command", required=True)
    for module in (fit, predict, export, train, test, check, data, doctor):
        name = module.__name__.rpartition(".")[2]
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    root.epilog = "Add --traceback to any command to see where an error arose."
    return root


def main(argv: Sequence[str] | None = None) -> None:
    words = list(sys.argv[1:] if argv is None else argv)
    args = parser().parse_args([word for word in words if word != "--traceback"])
    with reporting_errors(f"equiplug {args.command}", "--traceback" in words):
        args.run(args)


@contextmanager
def reporting_errors(command: str, traceback: bool = False) -> Iterator[None]:
    """Ends any error in one line and exit status 2, after its traceback if that is asked for."""
    try:
        yield
    except KeyboardInterrupt:
        if traceback:
            raise
        sys.exit(130)
    except Exception as error:  # mm* reports a mistake in a config with any kind of exception
        message = describe(error)
        if isinstance(error, ModuleNotFoundError) and error.name in _EXTRAS:
            fix = f"install equiplug's `{_EXTRAS[error.name]}` extra, and run `equiplug doctor`"
            message = f"it needs {error.name}: {fix}"
        elif not (traceback or isinstance(error, InputError | OSError)):
            message += " (--traceback shows where)"
        if traceback:
            print_exception(error)
        print(f"{command}: error: {message}", file=sys.stderr)
        sys.exit(2)
