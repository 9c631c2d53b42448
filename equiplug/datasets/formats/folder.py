"""Reads a folder of labelled images as it lies, in any of the supported formats and layouts."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import chain
from pathlib import Path

import numpy as np

from ...errors import InputError
from .class_names import merge_spellings
from .files import IMAGES, by_stem, walk
from .fronts import check_front, half_turn_fault, start_at_front
from .images import image_size
from .labels import LabelledImage
from .listing import Listing, Skipped, is_class_list, list_files, sort_files
from .pairing import ImageIndex
from .reading import EMPTY, NO_IMAGE, NO_LABELS, by_image, find_images, read_label_files
from .sniffing import unsupported_format
from .splits import find_splits, is_split_list
from .validation import check_strays, validate

#: From this many files on, a folder is remembered until one of its files changes.
_FILES_TO_CACHE = 500
#: A set in which fewer boxes than this share are rotated is upright, with a few slips.
_LEAST_ROTATED = 0.01


@dataclass(frozen=True)
class LabelledFolder:
    #: Such as "YOLO", or "DOTA and VOC".
    format: str
    #: In the order that the folder states, or else sorted.
    classes: tuple[str, ...]
    oriented: bool
    images: list[LabelledImage]
    #: Those of train, val and test that the folder states.
    splits: dict[str, list[LabelledImage]]
    #: Files and boxes that were left out, by the reason.
    skipped: dict[str, list[str]]
    #: A label file that states angles, and so does not say which edge is the front.
    file_without_front: Path | None
    #: Whether the classes are YOLO's numbers, because no file names them.
    numbered: bool

    def with_front(self, front: str) -> "LabelledFolder":
        """The same labels, with ``front`` as the first edge of each quad."""
        check_front(front)
        new = {x: replace(x, quads=start_at_front(x.quads, front)) for x in self.images}
        splits = {name: [new[image] for image in split] for name, split in self.splits.items()}
        return replace(
            self, oriented=True, images=list(new.values()), splits=splits, file_without_front=None
        )

    def describe_skipped(self) -> list[str]:
        """A line for each reason, with some examples."""
        return [
            f"Skipped {reason} ({len(names)}): {'; '.join(names[:3])}{'; ...' * (len(names) > 3)}"
            for reason, names in self.skipped.items()
        ]


def read_folder(
    root: Path, front: str | None = None, require_images: bool = True
) -> LabelledFolder:
    """Reads and checks all labels, and the header of each image.

    Args:
        root: A folder, or a ``data.yaml``.
        front: The edge of the unrotated box that is the front: top, right, bottom or left. If it
            is given, labels that cannot hold a heading are refused.
        require_images: If False, labels that have no images at all are read too, with the size
            that they state or else (0, 0).
    """
    check_front(front)
    root = Path(root)
    files = tuple(list_files(root))
    if len(files) < _FILES_TO_CACHE:
        folder = _read_root(root, files, require_images)
    else:
        folder = _read_unchanged_root(root, files, require_images, tuple(map(_version, files)))
    if front is not None:
        folder = folder.with_front(front)
        if fault := half_turn_fault(folder.images, root):
            raise InputError(fault)
    return folder


def read_labels(labels: Path, images: Path, names_from: Sequence[Path] = ()) -> LabelledFolder:
    """Reads one folder of label files, or one COCO or CSV file, for one folder of images.

    A label without an image is an error, and so is an image without a label file, except in YOLO.

    Args:
        names_from: Further folders in which YOLO's class names may be.
    """
    if labels.is_file():
        files = [labels, *(path for path in walk(images) if path.suffix.lower() in IMAGES)]
    else:
        files = [*by_stem(labels, (".txt", ".xml")).values(), *by_stem(images, IMAGES).values()]
    for path in (path for folder in names_from for path in sorted(folder.glob("[!.]*"))):
        if is_class_list(path) or path.name == "data.yaml":
            files.append(path)
    found = _read(sort_files(dict.fromkeys(files)), labels, None, [images], require_images=True)
    if lone := found.skipped.get(NO_IMAGE):
        raise InputError(f"{lone[0]} has no image in {images}")
    if (lone := found.skipped.pop(NO_LABELS, None)) and labels.is_dir():
        raise InputError(f"{lone[0]} has no label file in {labels}; an empty one means no object")
    return found


def _version(path: Path) -> tuple[int, int] | None:
    try:
        status = path.stat()
    except OSError:  # a broken link
        return None
    return status.st_ctime_ns, status.st_size


@lru_cache(maxsize=2)
def _read_unchanged_root(
    root: Path, files: tuple[Path, ...], require_images: bool, versions: tuple
) -> LabelledFolder:
    return _read_root(root, files, require_images)


def _read_root(root: Path, files: Iterable[Path], require_images: bool) -> LabelledFolder:
    folder = root if root.is_dir() else root.parent
    return _read(sort_files(files), root, folder, [folder], require_images)


def _read(
    listing: Listing, source: Path, root: Path | None, folders: list[Path], require_images: bool
) -> LabelledFolder:
    """Reads the files of a listing.

    Args:
        source: What to call the labels in a message.
        root: The folder below which names stand for splits, or None to look for no splits.
        folders: Where the paths in a COCO or CSV file may start, besides its own folder.
    """
    index, skipped = ImageIndex(listing.images, root), Skipped(list)
    lists = [x for x in listing.others if root and is_split_list(x, root) and not index.beside(x)]
    stated = read_label_files(
        [x for x in listing.others if x not in lists], listing, index, skipped
    )
    if not stated:
        advice = next(filter(None, map(unsupported_format, listing.others)), None)
        raise InputError(advice or f"{source} holds no DOTA, YOLO, VOC, COCO or CSV labels")

    paths = find_images(stated, listing, index, folders)
    if not (has_images := any(paths)):
        if require_images or listing.images:
            raise InputError(f"{stated[0]} has no image in {folders[0]}, nor has any other label")
        paths = [Path(str(annotation)) for annotation in stated]
    annotations, named = by_image(stated, paths, listing, index, skipped)

    without_area: list[str] = []
    images = [
        validate(annotations[path], path, image_size(path) if has_images else None, without_area)
        for path in sorted(annotations, key=str)
    ]
    check_strays(without_area, sum(len(image.names) for image in images))
    if without_area:
        skipped["boxes without area"] = without_area

    # The images of one file share its list of classes, so each list is taken once.
    in_files = {annotation.file: annotation.classes for annotation in stated}.values()
    classes, images = merge_spellings(chain(listing.stated_classes(), *in_files), images)
    if oriented := _is_oriented(images):
        images = [
            replace(x, quads=x.oriented_quads(), outlines={}) if x.outlines else x for x in images
        ]
    splits = find_splits(listing, lists, named, skipped) if root and has_images else {}
    formats = {annotation.format for annotation in annotations.values()} - {EMPTY}
    if "roLabelImg" in formats:  # its files are VOC's until a box is rotated
        formats.discard("VOC")
    return LabelledFolder(
        format=" and ".join(sorted(formats)) or "DOTA or YOLO",
        classes=classes,
        oriented=oriented,
        images=images,
        splits={name: [x for x in images if x.path in split] for name, split in splits.items()},
        skipped=dict(skipped),
        file_without_front=next((x.file for x in annotations.values() if x.has_angles), None),
        numbered=formats == {"YOLO"} and not listing.class_lists,
    )


def _is_oriented(images: Sequence[LabelledImage]) -> bool:
    """Among polygons, one that happens to have four corners is no oriented box."""
    quads = np.concatenate([image.quads for image in images])
    slants = np.abs(quads - np.roll(quads, 1, axis=1)).min(axis=2).max(axis=1)
    rotated, polygons = int((slants > 0.1).sum()), sum(len(image.outlines) for image in images)
    return rotated > polygons and rotated >= _LEAST_ROTATED * len(quads)
