"""Finds and opens the files of a source data set."""

from collections.abc import Iterator
from pathlib import Path

from ...errors import InputError

JPEG = (".jpg", ".jpeg")
IMAGES = (*JPEG, ".png", ".bmp", ".tif", ".tiff", ".webp")
#: A label file of this size would hold some 50,000 objects, or more.
MAX_LABEL_BYTES = 16 << 20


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


def check_label_size(path: Path) -> None:
    if path.stat().st_size > MAX_LABEL_BYTES:
        raise InputError(f"{path} is larger than a label file may be ({MAX_LABEL_BYTES >> 20} MiB)")


def read_lines(path: Path) -> Iterator[tuple[str, str]]:
    """The lines that are not blank, stripped, each after its place for an error message."""
    check_label_size(path)
    try:
        lines = path.read_text(encoding="utf-8-sig").split("\n")
    except UnicodeDecodeError as error:
        raise InputError(f"{path} must be saved as UTF-8: {error}") from error
    for number, line in enumerate(lines, start=1):
        if line.strip():
            yield f"{path}, line {number}", line.strip()
