"""Finds and opens the files of a source data set."""

import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple, TypeVar

from ...errors import InputError

JPEG = (".jpg", ".jpeg")
IMAGES = (*JPEG, ".png", ".bmp", ".tif", ".tiff", ".webp")
#: A label file of this size would hold some 50,000 objects, or more.
MAX_LABEL_BYTES = 16 << 20
#: For a file with the labels of a whole data set: four times that of COCO's training set.
MAX_SET_BYTES = 2 << 30

T = TypeVar("T")


class Line(NamedTuple):
    number: int
    text: str


#: This file marks a folder that `fit` or `predict` wrote, which may lie among the user's data.
OUTPUT_MARK = ".equiplug-output"


def walk(root: Path) -> Iterator[Path]:
    """The files under a folder, without hidden ones or our results. Links are followed once."""
    seen = set()
    for folder, folders, names in os.walk(root, followlinks=True):
        if (real := os.path.realpath(folder)) in seen:
            folders.clear()
            continue
        seen.add(real)
        folders[:] = sorted(name for name in folders if not name.startswith("."))
        parent = Path(folder)
        folders[:] = [name for name in folders if not (parent / name / OUTPUT_MARK).exists()]
        yield from (parent / name for name in sorted(names) if not name.startswith("."))


def seen_from(folder: Path, path: Path) -> Path:
    """``path`` as a walk of ``folder`` would give it, so that one file has one path."""
    if ".." not in path.parts[len(folder.parts) :] and path.is_relative_to(folder):
        return path
    real, real_folder = path.resolve(), folder.resolve()
    return folder / real.relative_to(real_folder) if real.is_relative_to(real_folder) else real


def by_stem(folder: Path, suffixes: tuple[str, ...]) -> dict[str, Path]:
    """A folder's files in order of name, whatever the letter case of their suffix."""
    if not folder.is_dir():
        raise InputError(f"expected a folder {folder}")
    files: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        wanted = path.suffix.lower() in suffixes and not path.name.startswith(".")
        if wanted and files.setdefault(path.stem, path) != path:
            raise InputError(f"{files[path.stem]} and {path} are two files for one name")
    return files


def read_bytes(path: Path, limit: int = MAX_LABEL_BYTES) -> bytes:
    if path.stat().st_size > limit:
        raise InputError(f"{path} is larger than such a label file may be ({limit >> 20:,} MiB)")
    return path.read_bytes()


def read_text(path: Path, limit: int = MAX_LABEL_BYTES) -> str:
    try:
        return read_bytes(path, limit).decode("utf-8-sig")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} must be saved as UTF-8: {error}") from error


def read_lines(path: Path) -> list[Line]:
    """The lines that are not blank, stripped."""
    lines = enumerate(map(str.strip, read_text(path).splitlines()), start=1)
    return [Line(number, text) for number, text in lines if text]


def parse_lines(path: Path, lines: Iterable[Line], parse: Callable[[str, str], T]) -> list[T]:
    """Calls ``parse(text, place)`` on each line, and adds the file and line to its errors."""
    parsed = []
    for number, text in lines:
        try:
            parsed.append(parse(text, f"line {number}"))
        except ValueError as error:
            raise InputError(f"{path}, line {number}: {error}") from error
    return parsed
