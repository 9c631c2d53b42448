"""Finds and opens the files of a source data set."""

from pathlib import Path

from PIL import Image

JPEG = (".jpg", ".jpeg")


def by_stem(folder: Path, suffixes: tuple[str, ...]) -> dict[str, Path]:
    """A folder's files in order of name, whatever the letter case of their suffix."""
    if not folder.is_dir():
        raise FileNotFoundError(f"expected a folder {folder}")
    files: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        wanted = path.suffix.lower() in suffixes and not path.name.startswith(".")
        if wanted and files.setdefault(path.stem, path) != path:
            raise ValueError(f"{files[path.stem]} and {path} are two files for one name")
    return files


def read_rgb(path: Path) -> Image.Image:
    try:
        with Image.open(path) as image:
            return image.convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise ValueError(f"{path} is not a readable image: {error}") from error
