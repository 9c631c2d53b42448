"""Check a labelled folder as training does, and count its images and boxes"""

import argparse
import json
import sys
from pathlib import Path

from ..datasets.formats.folder import read_folder
from ..datasets.formats.fronts import FRONTS
from ..datasets.inspection import box_counts, draw_labels, summary


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR", help="a folder, or a data.yaml")
    parser.add_argument(
        "--json", action="store_true", help='print {"images": n, "boxes": {class: n}}'
    )
    parser.add_argument(
        "--front",
        choices=FRONTS,
        help="the edge of the unrotated box that is the front; checks the labels for a heading",
    )
    parser.add_argument(
        "--draw", type=Path, metavar="DIR", help="draw the labels, with their fronts, into DIR"
    )


def run(args: argparse.Namespace) -> None:
    folder = read_folder(args.folder, args.front, require_images=args.draw is not None)
    notes = folder.describe_skipped()
    if args.draw:
        notes.append(draw_labels(folder, args.folder, args.draw))
    if args.json:
        print(json.dumps(dict(images=len(folder.images), boxes=box_counts(folder))))
    else:
        print("\n".join(map(_printable, summary(folder))))
    for note in notes:
        print(_printable(note), file=sys.stderr if args.json else sys.stdout)


def _printable(text: str) -> str:
    """Escapes control characters, and those that the terminal's encoding lacks."""
    encoding = sys.stdout.encoding or "utf-8"
    text = text if text.isprintable() else repr(text)[1:-1]
    return text.encode(encoding, "backslashreplace").decode(encoding)
