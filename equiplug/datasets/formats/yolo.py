"""Reads YOLO's text files, and the ``data.yaml`` that names their classes and splits."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path, PurePosixPath

import numpy as np

from ...errors import InputError
from .files import Line, parse_lines, read_lines, read_text, seen_from
from .labels import Annotation, Label, box_corners
from .split_names import split_named

#: A rotated box on the image's edge has corners outside 0 to 1, but not this far.
_MAX_COORDINATE = 3


@dataclass
class ClassList:
    """The names of the class numbers, from a ``data.yaml`` or a file such as ``classes.txt``."""

    file: Path
    names: dict[int, str]
    #: Whether each row has keypoints after its box.
    keypoints: bool = False
    #: The folders or lists of images that the file gives for each split.
    splits: dict[str, list[Path]] = field(default_factory=dict)
    #: The splits that it names and that do not exist.
    missing: list[str] = field(default_factory=list)


def is_yolo(row: str, in_dota_folder: bool) -> bool:
    """Whether a file's first row is YOLO's. DOTA's class can be a number too, but it comes last."""
    try:
        numbers = list(map(float, row.split()))
    except ValueError:
        return len(row.split()) == 5 and not in_dota_folder
    if len(numbers) in (9, 10) and max(map(abs, numbers[1:])) <= _MAX_COORDINATE:
        return numbers[0].is_integer()
    return len(numbers) != 10 and (len(numbers) == 5 or not in_dota_folder)


def read_yolo(path: Path, lines: Sequence[Line], classes: ClassList | None) -> Annotation:
    """A row is a class number and then an upright box, four corners or a polygon, normalised."""
    labels = parse_lines(path, lines, partial(_read_row, classes=classes))
    return Annotation(path, "YOLO", labels, normalised=True)


def _read_row(text: str, place: str, classes: ClassList | None) -> Label:
    number, *values = map(float, text.split())
    if classes and classes.keypoints:
        values = values[:4]
    if len(values) < 4 or len(values) % 2:
        raise ValueError(
            "expected a class number and then 4 numbers for a box, 8 for its corners or a "
            f"polygon's points, without a score or an angle, not {text[:80]!r}"
        )
    if number < 0 or not number.is_integer():
        raise ValueError(f"a row must start with a class number, not {number:g}")
    if classes and int(number) not in classes.names:
        raise ValueError(f"{classes.file} names no class {int(number)}; the first class is 0")
    if max(map(abs, values)) > _MAX_COORDINATE:
        raise ValueError(
            "YOLO's coordinates are shares of the image's size, but these look like pixels: "
            f"{text[:80]!r}"
        )
    name = classes.names[int(number)] if classes else str(int(number))
    if len(values) == 4:
        cx, cy, w, h = values
        return Label(name, box_corners(cx - w / 2, cy - h / 2, cx + w / 2, cy + h / 2), place)
    if len(values) == 10 and values[:2] == values[-2:]:  # the first corner again, to close the box
        values = values[:8]
    if len(values) == 8:
        return Label(name, values, place)
    outline = np.reshape(values, (-1, 2))
    (x1, y1), (x2, y2) = outline.min(axis=0), outline.max(axis=0)
    return Label(name, box_corners(x1, y1, x2, y2), place, outline=outline)


def read_class_list(path: Path) -> ClassList:
    """A text file with one name on each line."""
    return ClassList(path, dict(enumerate(line.text for line in read_lines(path))))


def read_data_yaml(path: Path) -> ClassList:
    import yaml

    try:
        # This loader keeps every value as text, so that a class called "no" or "1.10" stays so.
        contents = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} is not readable YAML: {' '.join(str(error).split())}") from error
    if not isinstance(contents, dict):
        raise InputError(f"{path} must have the keys names, train and val")
    found = ClassList(path, _read_names(path, contents), keypoints="kpt_shape" in contents)
    for key in ("train", "val", "valid", "validation", "test"):
        value = contents.get(key, [])
        for entry in value if isinstance(value, list) else [value]:
            if not isinstance(entry, str):
                raise InputError(f"{path}: {key} must be a path or a list of paths")
            if entry.lower() in ("", "null", "~", "none"):
                continue
            if source := _find(path.parent, str(contents.get("path", "")), entry):
                found.splits.setdefault(key, []).append(source)
            elif key == "train":
                raise InputError(f"{path} gives {entry!r} for train, which does not exist")
            else:  # Roboflow names all three splits, whichever it exports
                found.missing.append(f"{path}: {key}: {entry}")
    return found


def _read_names(path: Path, contents: dict) -> dict[int, str]:
    stated, count = contents.get("names"), str(contents.get("nc", ""))
    if stated is None and count.isdecimal() and len(count) < 6:
        stated = [str(number) for number in range(int(count))]
    if isinstance(stated, list):
        stated = {str(number): name for number, name in enumerate(stated)}
    if not isinstance(stated, dict) or not all(
        number.isdecimal() and isinstance(name, str) and name.strip()
        for number, name in stated.items()
    ):
        raise InputError(f"{path}: names must list the classes, or give the name of each number")
    if count.isdecimal() and int(count) != len(stated):
        raise InputError(f"{path} says that nc is {count}, but it names {len(stated)} classes")
    return dict(sorted((int(number), name.strip()) for number, name in stated.items()))


def _find(folder: Path, root: str, entry: str) -> Path | None:
    """A split's folder or list. ``root`` is the ``path`` of the ``data.yaml`` in ``folder``."""
    entry = entry.replace("\\", "/")
    stated = PurePosixPath(root.replace("\\", "/"), entry)
    # Roboflow writes "../train/images" for "train/images", and ``root`` is often out of date.
    candidates = [folder / entry.removeprefix("../"), folder / stated]
    # The end of a path from another machine may be here, but "valid/images" is not "images".
    shortest = 2 if split_named(stated.parent.name) else 1
    parts = stated.parts
    candidates += (folder.joinpath(*parts[start:]) for start in range(len(parts) - shortest + 1))
    return next((seen_from(folder, path) for path in candidates if path.exists()), None)
