"""Counts what a folder of labelled images holds, in any of the formats that we read."""

import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ...errors import InputError
from .coco import MAX_COCO_BYTES, read_coco
from .dota import LABEL_FOLDERS
from .files import IMAGES
from .images import image_size
from .labels import SUFFIXES, read_objects

_IMAGE_FOLDERS = ("images", "jpegimages")


@dataclass
class Survey:
    images: int = 0
    #: Under the commonest spelling of each class, whatever its letter case.
    boxes: dict[str, int] = field(default_factory=dict)
    #: Files, by the reason why they do not count.
    skipped: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


def survey(root: Path) -> Survey:
    if not root.is_dir():
        raise InputError(f"there is no folder {root}")
    files, found, names = sorted(_walk(root)), Survey(), Counter[str]()
    images = {path for path in files if path.suffix.lower() in IMAGES}
    unlabelled = set(images)
    for source, candidates, objects in _entries(files, images, found):
        if images and not candidates:  # a folder of labels alone counts them all
            found.skipped["labels without an image"].append(source)
            continue
        for image in candidates[:1]:
            image_size(image)
        unlabelled.difference_update(candidates)
        found.images += 1
        names.update(objects)
    if not found.images and not found.skipped.get("labels without an image"):
        raise InputError(f"{root} holds no DOTA, roLabelImg, VOC or COCO labels")
    if unlabelled:
        found.skipped["images without labels"] = sorted(map(str, unlabelled))
    spellings = {name.casefold(): name for name in sorted(names, key=lambda n: (names[n], n))}
    for name in sorted(names, key=str.casefold):
        spelling = spellings[name.casefold()]
        found.boxes[spelling] = found.boxes.get(spelling, 0) + names[name]
    return found


def _walk(root: Path) -> Iterator[Path]:
    seen = set()
    for folder, folders, names in os.walk(root, followlinks=True):
        first_visit = (real := os.path.realpath(folder)) not in seen
        seen.add(real)
        folders[:] = sorted(name for name in folders if first_visit and not name.startswith("."))
        yield from (
            Path(folder, name) for name in names if first_visit and not name.startswith(".")
        )


def _entries(
    files: list[Path], images: set[Path], found: Survey
) -> Iterator[tuple[str, list[Path], list[str]]]:
    """For each labelled image: where its labels are, the files that may be it, and its classes."""
    beside, named = defaultdict(list), defaultdict(list)
    for image in sorted(images):
        shared = image.parent.name.lower() in _IMAGE_FOLDERS
        beside[image.parent.parent if shared else image.parent, image.stem].append(image)
        named[image.name].append(image)
    for path in files:
        suffix = path.suffix.lower()
        near = beside.get((path.parent, path.stem)) or beside.get(
            (path.parent.parent, path.stem), []
        )
        in_labels = path.parent.name.lower() in map(str.lower, LABEL_FOLDERS)
        if suffix in SUFFIXES and (near or in_labels or _is_annotation(path)):
            yield str(path), near, [label.name for label in read_objects(path)]
        elif suffix == ".json" and _is_coco(path):
            yield from _coco_entries(path, named)
        elif path not in images:
            found.skipped["other files"].append(str(path))


def _is_annotation(path: Path) -> bool:
    with path.open("rb") as file:
        return b"<annotation" in file.read(4096).lower()


def _is_coco(path: Path) -> bool:
    """A file that is too large, or damaged, must reach the reader, which says so."""
    return path.stat().st_size > MAX_COCO_BYTES or b'"file_name"' in path.read_bytes()


def _coco_entries(path: Path, named: dict) -> Iterator[tuple[str, list[Path], list[str]]]:
    contents, objects = read_coco(path), defaultdict(list)
    classes = {category["id"]: category["name"] for category in contents["categories"]}
    for entry in contents["annotations"]:
        objects[entry["image_id"]].append(classes[entry["category_id"]])
    for image in contents["images"]:
        name = image["file_name"]
        yield f"{path}: {name}", named.get(Path(name).name, []), objects[image["id"]]
