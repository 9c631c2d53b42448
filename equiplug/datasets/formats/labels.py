"""One image's oriented labels, from DOTA's text or from roLabelImg's or VOC's XML."""

from collections.abc import Iterable
from pathlib import Path

from ...errors import InputError
from .dota import Label, read_labels
from .voc_xml import read_rolabelimg

SUFFIXES = (".txt", ".xml")


def read_objects(path: Path) -> list[Label]:
    if path.suffix.lower() == ".txt":
        return read_labels(path)
    return [
        Label(box.name, [value for corner in box.corners() for value in corner], int(box.difficult))
        for box in read_rolabelimg(path)
    ]


def unknown_class(path: Path | str, name: str, classes: Iterable[str]) -> InputError:
    return InputError(
        f"{path} has the class {name!r}. Add it to the data set's metainfo.classes "
        f"{list(classes)} to learn it, or to its skip to leave it out"
    )
