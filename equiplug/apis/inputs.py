"""The images and videos that a user's paths name, and the names of what is made of them."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..datasets.formats.files import IMAGES, JPEG
from ..datasets.formats.images import open_header
from ..errors import InputError

VIDEOS = (".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".mpg", ".mpeg", ".wmv")
#: Our pictures carry this JPEG comment and our videos this ending, wherever they are moved. So they
#: are never taken for inputs, and nothing else is ever replaced by one.
PICTURE_COMMENT = b"Detections drawn by equiplug"
VIDEO_ENDING = ".detections.mp4"


def is_video(path: Path) -> bool:
    return path.suffix.lower() in VIDEOS


def is_our_picture(path: Path) -> bool:
    if path.suffix.lower() not in JPEG:
        return path.name.endswith(VIDEO_ENDING)
    try:
        with open_header(path) as image:
            return image.info.get("comment") == PICTURE_COMMENT
    except InputError:
        return False


def list_inputs(
    paths: Sequence[Path], suffixes: tuple[str, ...] = IMAGES + VIDEOS
) -> tuple[list[Path], dict[str, list[Path]]]:
    """Files as they are, and the images and videos under folders, each once and in order of name.

    It also returns what the search passed over, by kind. Hidden files and folders do not count.
    """
    inputs: dict[Path, Path] = {}
    passed_over: dict[str, list[Path]] = defaultdict(list)
    for path in paths:
        if not path.exists():
            raise InputError(f"there is no file or folder {path}")
        found = list(_search(path, suffixes, passed_over, set())) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} holds no image ({', '.join(suffixes)}) that is not our own")
        for file in found:
            inputs.setdefault(file.resolve(), file)
    return list(inputs.values()), passed_over


def list_images(paths: Sequence[Path]) -> list[Path]:
    return list_inputs(paths, IMAGES)[0]


def _search(
    folder: Path, suffixes: tuple[str, ...], passed_over: dict, seen: set
) -> Iterator[Path]:
    seen.add(folder.resolve())
    for path in sorted(folder.glob("[!.]*")):
        if path.is_dir():
            if path.resolve() not in seen:
                yield from _search(path, suffixes, passed_over, seen)
        elif path.suffix.lower() not in suffixes:
            passed_over["of other kinds"].append(path)
        elif is_our_picture(path):
            passed_over["that an earlier run drew"].append(path)
        else:
            yield path


def output_stems(inputs: Sequence[Path]) -> list[str]:
    """Each input's stem, numbered where stems repeat in any letter case."""
    counts = Counter(path.stem.casefold() for path in inputs)
    taken, stems = set(counts), []
    for number, path in enumerate(inputs, start=1):
        stem = path.stem
        if counts[stem.casefold()] > 1:
            while stem.casefold() in taken:
                stem += f"-{number}"
            taken.add(stem.casefold())
        stems.append(stem)
    return stems
