"""The images that a user's paths name."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from PIL import Image

from ..datasets.files import IMAGES

#: As many as 22,000 x 22,000. DOTA's largest image has 20,000 x 20,000.
MAX_PIXELS = 500_000_000
#: A JPEG picture can be no longer.
MAX_SIDE = 65_000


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


def check_header(path: Path) -> None:
    """Refuses what is no image, or too large a one, without decoding it."""
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with Image.open(path) as image:
            width, height = image.size
    except OSError as error:
        raise ValueError(f"{path} is not a readable image: {error}") from error
    finally:
        Image.MAX_IMAGE_PIXELS = limit
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise ValueError(
            f"{path} has {width} x {height} pixels, and the limits are {MAX_PIXELS:,} in all "
            f"and {MAX_SIDE:,} a side"
        )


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
