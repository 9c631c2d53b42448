"""Writes a data set or a file so that it appears whole or not at all."""

import tempfile
from collections.abc import Callable
from pathlib import Path

#: Tells where a set came from, and marks it as one that ``overwrite`` may replace.
SOURCE_FILE = "SOURCE.txt"
_SIGNATURE = "Written by `equiplug data`."


def credit_of(folder: Path) -> str:
    """What a set of ours says about its source, or nothing."""
    source = folder / SOURCE_FILE
    text = source.read_text(encoding="utf-8", errors="replace") if source.is_file() else ""
    return text.removeprefix(_SIGNATURE).strip()


def check_replaceable(out: Path, overwrite: bool) -> None:
    """Refuses a folder with files, unless we wrote it and may ``overwrite`` it."""
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        source = out / SOURCE_FILE
        if not source.is_file() or not source.read_bytes().startswith(_SIGNATURE.encode()):
            raise FileExistsError(f"{out} exists and is not a set of ours; choose another --out")
        if not overwrite:
            raise FileExistsError(f"{out} already holds a data set; --overwrite replaces it")


def write_whole(out: Path, fill: Callable[[Path], str], overwrite: bool = False) -> None:
    """Has ``fill`` write into a scratch folder and return the credit; that then becomes ``out``."""
    out = out.resolve()
    check_replaceable(out, overwrite)
    out.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=f".{out.name}.partial-", dir=out.parent) as scratch:
        folder = Path(scratch, "new")
        folder.mkdir()
        credit = fill(folder)
        (folder / SOURCE_FILE).write_text(f"{_SIGNATURE}\n{credit}\n", encoding="utf-8")
        if out.exists():
            out.rename(Path(scratch, "old"))
        folder.rename(out)


def write_bytes(path: Path, contents: bytes) -> None:
    """Whole or not at all."""
    partial = path.with_name(f".{path.name}.partial")
    try:
        partial.write_bytes(contents)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())
