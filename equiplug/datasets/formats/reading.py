"""Reads the label files of a listing, and gives each image its annotation."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from ...errors import InputError
from .coco import coco_annotations
from .csv_table import read_csv
from .dota import read_dota
from .files import IMAGES, read_lines
from .images import image_size
from .labels import Annotation
from .listing import IMAGE_FOLDERS, LABEL_FOLDERS, Listing, Skipped
from .pairing import ImageIndex
from .sniffing import is_coco, is_table, is_voc, unsupported_format
from .split_names import split_named
from .voc_xml import read_voc
from .yolo import is_yolo, read_yolo

#: The format of an empty text file, which DOTA and YOLO share.
EMPTY = ""
NO_IMAGE, NO_LABELS, OTHER = "labels without an image", "images without labels", "other files"


def read_label_files(
    files: Sequence[Path], listing: Listing, index: ImageIndex, skipped: Skipped
) -> list[Annotation]:
    annotations = []
    for path in files:
        if (found := _read_file(path, listing, index)) is not None:
            annotations += found
        else:
            skipped[OTHER].append(str(path))
    return annotations


def _read_file(path: Path, listing: Listing, index: ImageIndex) -> list[Annotation] | None:
    """The annotation of each image in a file, or None if the file does not hold labels."""
    suffix = path.suffix.lower()
    if suffix == ".json":
        return coco_annotations(path) if is_coco(path) else None
    if suffix == ".csv":
        return read_csv(path) if is_table(path) else None
    # In a folder for labels, a file that cannot be read is an error and not some other file.
    folder = (path.parent.parent if split_named(path.parent.name) else path.parent).name.lower()
    among_labels = folder in LABEL_FOLDERS
    if suffix == ".xml":
        is_label = is_voc(path) or (among_labels and not unsupported_format(path))
        return [read_voc(path)] if is_label else None
    is_note = path.stem.lower().startswith(("readme", "license", "licence"))
    if suffix != ".txt" or not (index.has_stem(path) or (among_labels and not is_note)):
        return None
    if not (lines := read_lines(path)):
        return [Annotation(path, EMPTY, [])]
    if len(lines[0].text.split()) > 14 and (advice := unsupported_format(path)):
        raise InputError(advice)
    if is_yolo(lines[0].text, in_dota_folder=folder in ("annfiles", "labeltxt")):
        return [read_yolo(path, lines, listing.classes_for(path.parent))]
    return [read_dota(path, lines)]


def _stated_split(annotation: Annotation, index: ImageIndex) -> str | None:
    """The split that a label file's folders name, or its own name if it holds many images."""
    named = split_named(annotation.file.stem) if annotation.image and index.root else None
    return named or index.split(annotation.file)


def find_images(
    annotations: Sequence[Annotation], listing: Listing, index: ImageIndex, folders: Sequence[Path]
) -> list[Path | None]:
    """The image of each annotation. Names in a file start from its own folder or ``folders``."""
    exact = [
        index.at(each.image, [each.file.parent, *folders])
        if each.image
        else index.beside(each.file)
        for each in annotations
    ]
    taken, images = set(exact), list[Path | None]()
    for annotation, image in zip(annotations, exact, strict=True):
        original = annotation.original or listing.originals.get(annotation.file)
        if original and not (original.suffix.lower() in IMAGES and original.is_file()):
            original = None
        if image is None and original is None:
            name = annotation.image or annotation.file.stem
            image = index.nearest(name, annotation.file, _stated_split(annotation, index))
            image = None if image in taken else image
        # A picture of the detections can have the image's name, but only a copy has its length.
        if original and (image is None or image.stat().st_size != original.stat().st_size):
            image = original
        images.append(image)
    return images


def by_image(
    annotations: Sequence[Annotation],
    images: Sequence[Path | None],
    listing: Listing,
    index: ImageIndex,
    skipped: Skipped,
) -> tuple[dict[Path, Annotation], dict[Path, set[str]]]:
    """For each image, its one annotation, and the splits that its files' names put it in."""
    found: dict[Path, Annotation] = {}
    splits = defaultdict(list)
    for annotation, image in zip(annotations, images, strict=True):
        if image is None:
            skipped[NO_IMAGE].append(str(annotation))
            continue
        found[image] = _fuller(found[image], annotation, image) if image in found else annotation
        splits[image].append(_stated_split(annotation, index) or index.split(image))
    for image in list(_backgrounds(listing, found, skipped.get(OTHER, []))):
        found[image], splits[image] = Annotation(image, EMPTY, []), [index.split(image)]
    if unlabelled := [str(image) for image in listing.images if image not in found]:
        skipped[NO_LABELS] = unlabelled
    return found, {image: set(filter(None, names)) for image, names in splits.items()}


def _fuller(first: Annotation, second: Annotation, image: Path) -> Annotation:
    """Of two annotations of one image, the one that holds the other's boxes too."""
    # If the boxes are the same, the names of the classes are better than YOLO's numbers.
    lesser, greater = sorted([second, first], key=lambda x: (len(x.labels), not x.normalised))
    few, many = (
        np.sort(np.reshape([label.corners for label in each.labels], (-1, 4, 2)), axis=1)
        * (image_size(image) if each.normalised else 1)
        for each in (lesser, greater)
    )
    # VOC counts pixels from 1, and converters round.
    if all((np.abs(many - quad).max(axis=(1, 2)) <= 2).any() for quad in few):
        return greater
    raise InputError(
        f"{first.file} and {second.file} give {image} different labels; move one of them away"
    )


def _backgrounds(
    listing: Listing, annotations: dict[Path, Annotation], other_files: Sequence[str]
) -> Iterator[Path]:
    """The images that lack a label file and lie among YOLO's, where that means no objects."""
    formats = defaultdict(set)
    for image, annotation in annotations.items():
        formats[image.parent].add(annotation.format)
    if not any("YOLO" in found for found in formats.values()):
        return
    yolo = {folder for folder, found in formats.items() if found <= {"YOLO", EMPTY}}
    labelled_otherwise = {name.removesuffix(".json") for name in other_files}
    for image in listing.images:
        if image in annotations or str(image.with_suffix("")) in labelled_otherwise:
            continue
        nested = any(name.lower() in IMAGE_FOLDERS for name in image.parts[-4:-2])
        if image.parent in yolo or (nested and image.parent.parent in yolo):
            yield image
