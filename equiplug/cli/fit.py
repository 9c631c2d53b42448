"""Train a detector on a labelled folder, with settings chosen from the data."""

import argparse
from dataclasses import fields
from pathlib import Path
from time import monotonic

from ..quiet import quietly
from .allocator import keep_freed_memory
from .numbers import at_least
from .startup import quick_start


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "data", type=Path, metavar="DATA", help="folder of images and labels, or a data.yaml"
    )
    parser.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the results")
    parser.add_argument(
        "--minutes",
        type=at_least(0.01, at_most=100_000),
        default=10.0,
        help="how long the whole command takes (default: 10)",
    )
    parser.add_argument(
        "--size",
        choices=["n", "s", "m"],
        default="s",
        help="n is quickest, m wants a GPU (default: s)",
    )
    parser.add_argument(
        "--val",
        type=Path,
        metavar="DATA",
        help="to score on (default: DATA's val split, or a fifth of it)",
    )
    parser.add_argument(
        "--front",
        choices=["top", "right", "bottom", "left"],
        help="learn a heading, with this edge of the unrotated box as the front",
    )
    parser.add_argument(
        "--color",
        choices=["none", "light", "hue", "both"],
        help="what the detector ignores (default: light for most upright boxes, otherwise none)",
    )
    parser.add_argument(
        "--from", dest="start_from", type=Path, metavar="MODEL", help="fine-tune this model file"
    )
    parser.add_argument("--seed", type=at_least(0, at_most=2**31), default=0, help="default: 0")
    parser.add_argument("--dry-run", action="store_true", help="write config.py, and do not train")


def run(args: argparse.Namespace) -> None:
    started = monotonic()  # The imports take seconds, which count too.
    with quick_start(), quietly():
        from ..apis.fit.run import Request, fit

    keep_freed_memory()
    fit(Request(**{field.name: getattr(args, field.name) for field in fields(Request)}), started)
