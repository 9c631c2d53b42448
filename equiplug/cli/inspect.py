"""Count the images and boxes in a folder of DOTA, roLabelImg, VOC or COCO labels"""

import argparse
import difflib
import json
import sys
from pathlib import Path

from ..datasets.formats.survey import survey

_EXAMPLES = 3
_MOST_CLASSES_TO_COMPARE = 300


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")
    parser.add_argument(
        "--json", action="store_true", help='print {"images": n, "boxes": {class: n}}'
    )


def run(args: argparse.Namespace) -> None:
    found = survey(args.folder)
    if args.json:
        print(json.dumps(dict(images=found.images, boxes=found.boxes)))
    else:
        print(f"{found.images} images, {sum(found.boxes.values())} boxes")
        for name, count in found.boxes.items():
            print(f"{count:>9}  {_printable(name)}{_likely_typo(name, found.boxes)}")
    for reason, files in found.skipped.items():
        examples = ", ".join(files[:_EXAMPLES]) + (", ..." if len(files) > _EXAMPLES else "")
        line = f"Skipped {len(files)} {reason}: {_printable(examples)}"
        print(line, file=sys.stderr if args.json else sys.stdout)


def _printable(text: str) -> str:
    return text if text.isprintable() else repr(text)


def _likely_typo(name: str, boxes: dict[str, int]) -> str:
    if len(boxes) > _MOST_CLASSES_TO_COMPARE:
        return ""
    commoner = [other for other, count in boxes.items() if count > 2 * boxes[name]]
    return "".join(f"  (is it {x!r}?)" for x in difflib.get_close_matches(name, commoner, 1, 0.8))
