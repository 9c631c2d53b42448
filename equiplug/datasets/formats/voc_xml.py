"""Reads roLabelImg's XML: PASCAL VOC's, with ``robndbox`` for turned boxes."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from ...errors import InputError
from .dota import OrientedBox
from .files import check_label_size

_FLAGS = {"": False, "0": False, "false": False, "1": True, "true": True}


def read_rolabelimg(path: Path) -> list[OrientedBox]:
    """Every object in the file. An upright ``bndbox`` has angle 0."""
    check_label_size(path)
    try:
        root, lines = _parse(path)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(f"{path} is not readable XML: {error}") from error
    if root.tag != "annotation":
        raise InputError(f"{path} starts with <{root.tag}>, where roLabelImg writes <annotation>")
    boxes = []
    for number, element in enumerate(root.findall("object"), start=1):
        try:
            boxes.append(_read_object(element))
        except ValueError as error:
            raise InputError(
                f"{path}, object {number} on line {lines[element]}: {error}"
            ) from error
    return boxes


def _parse(path: Path) -> tuple[Element, dict[Element, int]]:
    """The root, with tags in lower case and without namespace, and the line of each element."""
    parser, builder, lines = expat.ParserCreate(), TreeBuilder(), {}

    def start(tag: str, _: dict) -> None:
        lines[builder.start(tag.rpartition(":")[2].lower(), {})] = parser.CurrentLineNumber

    parser.StartElementHandler, parser.EndElementHandler = start, builder.end
    parser.CharacterDataHandler = builder.data
    parser.Parse(path.read_bytes(), True)
    return builder.close(), lines


def _read_object(element: Element) -> OrientedBox:
    name, difficult = _text(element, "name"), _text(element, "difficult").lower()
    if not name:
        raise InputError("<name> is missing or empty")
    if difficult not in _FLAGS:
        raise InputError(f"<difficult> must be 0 or 1, not {difficult!r}")
    if (turned := element.find("robndbox")) is not None:
        cx, cy, w, h, angle = (_number(turned, tag) for tag in ("cx", "cy", "w", "h", "angle"))
    elif (upright := element.find("bndbox")) is not None:
        x1, y1, x2, y2 = (_number(upright, tag) for tag in ("xmin", "ymin", "xmax", "ymax"))
        cx, cy, w, h, angle = (x1 + x2) / 2, (y1 + y2) / 2, x2 - x1, y2 - y1, 0.0
    else:
        raise InputError("it has neither <robndbox> nor <bndbox>")
    if w <= 0 or h <= 0:
        raise InputError(f"its width and height must be positive, not {w:g} and {h:g}")
    if abs(angle) > 2 * math.pi + 0.01:
        raise InputError(f"<angle> must be in radians, and {angle:g} is more than a full turn")
    return OrientedBox(name, cx, cy, w, h, angle, _FLAGS[difficult])


def _text(element: Element, tag: str) -> str:
    return element.findtext(tag, default="").strip()


def _number(element: Element, tag: str) -> float:
    text = _text(element, tag)
    try:
        value = float(text)
    except ValueError:
        value = math.nan
    if not math.isfinite(value):
        raise InputError(f"<{tag}> must be a number such as 12.5, not {text!r}")
    return value
