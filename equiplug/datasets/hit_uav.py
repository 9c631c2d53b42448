"""Converts HIT-UAV's oriented labels to DOTA's layout, with all vehicles as one class."""

import shutil
from collections import Counter
from pathlib import Path

from .dota import write_labels
from .rolabelimg import read_rolabelimg
from .staging import staged_folder

CREDIT = (
    'Images and labels: Suo, Wang, Zhang, Chen, Zhou and Shi, "HIT-UAV", Scientific Data 10, '
    "227 (2023), CC BY 4.0."
)
VEHICLES = ("car", "othervehicle")
OTHERS = ("person", "bicycle", "dontcare")


def convert_hit_uav(source: Path, out: Path, overwrite: bool = False) -> Counter[str]:
    """Converts each ``splits/NAME.txt`` of image ids, and counts the boxes that it left out.

    ``source`` also holds ``Annotations/ID.xml`` and ``JPEGImages/ID.jpg``.
    """
    splits = _read_splits(source / "splits")
    labels = _by_stem(source / "Annotations", (".xml",))
    images = _by_stem(source / "JPEGImages", (".jpg", ".jpeg"))
    if source.resolve().is_relative_to(out.resolve()):
        raise ValueError(f"{out} holds the source; choose another --out")
    left_out: Counter[str] = Counter()
    with staged_folder(out, CREDIT, overwrite) as folder:
        for stem, (split, place) in splits.items():
            for files, kind in (
                (labels, f"Annotations/{stem}.xml"),
                (images, f"JPEGImages/{stem}.jpg"),
            ):
                if stem not in files:
                    raise FileNotFoundError(f"{place}: there is no {source / kind}")
            vehicles = []
            for box in read_rolabelimg(labels[stem]):
                name = box.name.lower()
                if name in VEHICLES:
                    vehicles.append(box._replace(name="vehicle"))
                elif name in OTHERS:
                    left_out[name] += 1
                else:
                    known = ", ".join(VEHICLES + OTHERS)
                    raise ValueError(f"{labels[stem]}: class {box.name!r} is none of {known}")
            shutil.copyfile(images[stem], write_labels(folder / split, f"{stem}.jpg", vehicles))
    return left_out


def _by_stem(folder: Path, suffixes: tuple[str, ...]) -> dict[str, Path]:
    """A folder's files, whatever the letter case of their suffix."""
    if not folder.is_dir():
        raise FileNotFoundError(f"{folder} is missing: expected Annotations, JPEGImages and splits")
    files: dict[str, Path] = {}
    for path in sorted(folder.iterdir()):
        visible = not path.name.startswith(".")
        if (
            visible
            and path.suffix.lower() in suffixes
            and files.setdefault(path.stem, path) != path
        ):
            raise ValueError(f"{files[path.stem]} and {path} are two files for one name")
    return files


def _read_splits(folder: Path) -> dict[str, tuple[str, str]]:
    """For each image id, its split and the place that lists it."""
    splits: dict[str, tuple[str, str]] = {}
    for name, path in _by_stem(folder, (".txt",)).items():
        try:
            lines = path.read_text(encoding="utf-8-sig").splitlines()
        except UnicodeDecodeError as error:
            raise ValueError(f"{path} must be saved as UTF-8: {error}") from error
        if not any(line.strip() for line in lines):
            raise ValueError(f"{path} lists no image")
        for number, line in enumerate(lines, start=1):
            if stem := line.strip():
                place = f"{path}, line {number}"
                split, first = splits.setdefault(stem, (name.lower(), place))
                if split != name.lower():
                    raise ValueError(f"{place}: {stem} is in two splits; see {first}")
    if not splits:
        raise FileNotFoundError(f"{folder} has no list of image ids, such as train.txt")
    return splits
