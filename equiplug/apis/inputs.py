"""The images that a user's paths name."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from ..datasets.formats.files import IMAGES


def list_images(paths: Sequence[Path], exclude: Path | None = None) -> list[Path]:
    """Files as they are, and the images in and under folders, each once and in order of name.

    A search does not descend into hidden folders, nor into ``exclude``.
    """
    images: dict[Path, Path] = {}
    for path in paths:
        if not path.exists():
            raise FileNotFoundError(f"there is no file or folder {path}")
        found = list(_search(path, exclude and exclude.resolve())) if path.is_dir() else [path]
        if not found:
            raise FileNotFoundError(f"{path} holds no image ({', '.join(IMAGES)})")
        for file in found:
            images.setdefault(file.resolve(), file)
    return list(images.values())


def _search(folder: Path, exclude: Path | None) -> Iterator[Path]:
    for path in sorted(folder.glob("[!.]*")):
        if path.is_file() and path.suffix.lower() in IMAGES:
            yield path
        elif path.is_dir() and not path.is_symlink() and path.resolve() != exclude:
            yield from _search(path, exclude)


def picture_names(images: Sequence[Path]) -> list[str]:
    """``STEM.jpg``, numbered where stems repeat, in any letter case."""
    counts = Counter(image.stem.casefold() for image in images)
    taken, names = set(counts), []
    for number, image in enumerate(images, start=1):
        stem = image.stem
        if counts[stem.casefold()] > 1:
            while stem.casefold() in taken:
                stem += f"-{number}"
            taken.add(stem.casefold())
        names.append(f"{stem}.jpg")
    return names
