"""The ``equiplug`` command."""

import argparse
from collections.abc import Sequence

from .. import __version__
from . import data, predict, test, train
from .errors import UsageError


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(
        prog="equiplug", description="Colour- and rotation-equivariant detectors."
    )
    parser.add_argument("--version", action="version", version=f"equiplug {__version__}")
    commands = parser.add_subparsers(dest="command", required=True)
    for name, module in dict(train=train, test=test, predict=predict, data=data).items():
        command = commands.add_parser(name, help=module.__doc__, description=module.__doc__)
        module.add_arguments(command)
        command.set_defaults(run=module.run)
    args = parser.parse_args(argv)
    try:
        args.run(args)
    except UsageError as error:
        parser.exit(2, f"equiplug {args.command}: error: {error}\n")
