"""Reads PASCAL VOC's XML, with roLabelImg's ``robndbox`` and CVAT's ``rotation`` attribute."""

import math
from pathlib import Path
from xml.etree.ElementTree import Element, TreeBuilder
from xml.parsers import expat

from ...errors import InputError
from .files import read_bytes
from .labels import Annotation, Label, box_corners, to_number

_FLAGS = {"": False, "0": False, "false": False, "unspecified": False, "1": True, "true": True}


def read_voc(path: Path) -> Annotation:
    contents = read_bytes(path)
    try:
        root, lines = _parse(contents)
    except (expat.ExpatError, LookupError, ValueError) as error:
        raise InputError(f"{path} is not readable XML: {error}") from error
    if root.tag != "annotation":
        raise InputError(f"{path} starts with <{root.tag}>, where VOC's XML has <annotation>")
    labels, place = [], ""
    try:
        for number, element in enumerate(root.findall("object"), start=1):
            place = f"object {number} on line {lines[element]}"
            labels.append(_read_object(element, place))
        size = None
        if (stated := root.find("size")) is not None:
            place = f"line {lines[stated]}"
            size = _read_size(stated)
    except ValueError as error:
        raise InputError(f"{path}, {place}: {error}") from error
    name = "VOC" if root.find("object/robndbox") is None else "roLabelImg"
    return Annotation(path, name, labels, size=size, has_angles=True)


def _parse(contents: bytes) -> tuple[Element, dict[Element, int]]:
    """The root, with tags in lower case and without namespace, and the line of each element."""
    parser, builder, lines = expat.ParserCreate(), TreeBuilder(), {}

    def start(tag: str, _: dict) -> None:
        lines[builder.start(tag.rpartition(":")[2].lower(), {})] = parser.CurrentLineNumber

    parser.StartElementHandler, parser.EndElementHandler = start, builder.end
    parser.CharacterDataHandler = builder.data
    parser.Parse(contents, True)
    return builder.close(), lines


def _read_size(element: Element) -> tuple[int, int] | None:
    """Labelling tools write 0, or nothing, where they did not know the size."""
    width, height = (
        round(_number(element, tag)) if _text(element, tag) else 0 for tag in ("width", "height")
    )
    return (width, height) if width and height else None


def _read_object(element: Element, place: str) -> Label:
    name, difficult = _text(element, "name"), _text(element, "difficult").lower()
    if not name:
        raise ValueError("<name> is missing or empty")
    if difficult not in _FLAGS:
        raise ValueError(f"<difficult> must be 0 or 1, not {difficult!r}")
    if (box := element.find("robndbox")) is not None:
        cx, cy, w, h, angle = (_number(box, tag) for tag in ("cx", "cy", "w", "h", "angle"))
        if abs(angle) > 2 * math.pi + 0.01:
            raise ValueError(f"<angle> must be in radians, and {angle:g} is more than a full turn")
        corners = box_corners(cx - w / 2, cy - h / 2, cx + w / 2, cy + h / 2, angle)
    elif (box := element.find("bndbox")) is not None:
        x1, y1, x2, y2 = (_number(box, tag) for tag in ("xmin", "ymin", "xmax", "ymax"))
        corners = box_corners(x1, y1, x2, y2, _cvat_rotation(element))
    else:
        raise ValueError("it has neither <robndbox> nor <bndbox>")
    return Label(name, corners, place, int(_FLAGS[difficult]), ignored=_FLAGS[difficult])


def _cvat_rotation(element: Element) -> float:
    """In radians. CVAT writes degrees, clockwise."""
    for attribute in element.iter("attribute"):
        if _text(attribute, "name").lower() == "rotation":
            return math.radians(_number(attribute, "value"))
    return 0


def _text(element: Element, tag: str) -> str:
    return element.findtext(tag, default="").strip()


def _number(element: Element, tag: str) -> float:
    return to_number(_text(element, tag), f"<{tag}>")
