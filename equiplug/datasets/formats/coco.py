"""Reads and writes COCO's layout: ``SPLIT/*.png`` and ``annotations/SPLIT.json``."""

import json
import math
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from ...errors import InputError
from .class_names import name_key
from .files import MAX_SET_BYTES, read_bytes
from .labels import Annotation, Label, box_corners


class Box(NamedTuple):
    label: int
    x: float
    y: float
    w: float
    h: float
    #: Neither trained on nor scored.
    ignored: bool = False


class Sample(NamedTuple):
    image: np.ndarray  # (H, W, 3) uint8 RGB
    boxes: list[Box]


def tight_box(mask: np.ndarray) -> tuple[int, int, int, int]:
    """x, y, w and h of the pixels that are set."""
    rows, columns = np.nonzero(mask)
    return int(columns.min()), int(rows.min()), int(np.ptp(columns)) + 1, int(np.ptp(rows)) + 1


def write_coco(root: Path, split: str, samples: Iterable[Sample], classes: Sequence[str]) -> None:
    (root / split).mkdir()
    images: list[dict] = []
    annotations: list[dict] = []
    # Ids start at 1: pycocotools reads a match with annotation 0 as no match.
    for image_id, sample in enumerate(samples, start=1):
        name = f"{image_id:06d}.png"
        Image.fromarray(sample.image).save(root / split / name)
        height, width = sample.image.shape[:2]
        images.append(dict(id=image_id, file_name=name, width=width, height=height))
        for box in sample.boxes:
            annotations.append(
                dict(
                    id=len(annotations) + 1,
                    image_id=image_id,
                    category_id=box.label + 1,
                    bbox=[box.x, box.y, box.w, box.h],
                    area=box.w * box.h,
                    iscrowd=int(box.ignored),
                )
            )
    categories = [dict(id=label + 1, name=name) for label, name in enumerate(classes)]
    contents = dict(info={}, images=images, annotations=annotations, categories=categories)
    (root / "annotations").mkdir(exist_ok=True)
    (root / "annotations" / f"{split}.json").write_text(json.dumps(contents), encoding="utf-8")


def read_coco(path: Path) -> dict:
    """The file's contents, checked, and with the fields that pycocotools needs filled in.

    Names that differ only in letter case or in spaces around them become one class.
    """
    text, place = read_bytes(path, MAX_SET_BYTES), "the top level"
    try:
        contents = json.loads(text)
        images, categories = contents["images"], contents["categories"]
        ids, by_name, same_class = set(), dict[str, dict](), dict[object, dict]()
        for number, image in enumerate(images, start=1):
            place = f"image {number}"
            if image["id"] in ids:
                raise ValueError(f"the id {image['id']} is used twice")
            ids.add(image["id"])
            image["file_name"] = image["file_name"].replace("\\", "/")
            image["width"], image["height"] = int(image["width"]), int(image["height"])
        for number, category in enumerate(categories, start=1):
            place = f"category {number}"
            if category["name"] is None or not str(category["name"]).strip():
                raise ValueError("its name is empty")
            category["name"] = str(category["name"]).strip()
            first = by_name.setdefault(name_key(category["name"]), category)
            if same_class.setdefault(category["id"], first) is not first:
                raise ValueError(f"the id {category['id']} is used twice")
        for number, entry in enumerate(contents.setdefault("annotations", []), start=1):
            place = f"annotation {number}"
            _check_annotation(entry, ids, same_class)
            entry["id"] = number  # pycocotools reads a match with annotation 0 as no match
    except KeyError as error:
        raise InputError(f"{path}, {place}: {error} is missing") from error
    except (json.JSONDecodeError, UnicodeDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not readable JSON: {error}") from error
    except (TypeError, ValueError, AttributeError, OverflowError) as error:
        raise InputError(f"{path}, {place}: {error}") from error
    return dict(info={}) | contents | dict(categories=list(by_name.values()))


def _check_annotation(entry: dict, images: set, categories: dict) -> None:
    for key, known in dict(image_id=images, category_id=categories).items():
        if entry[key] not in known:
            raise ValueError(f"no entry has its {key}, {entry[key]!r}")
    box = entry["bbox"] = [float(number) for number in entry["bbox"]]
    if len(box) != 4 or not all(map(math.isfinite, box)) or min(box[2:]) < 0:
        raise ValueError(f"bbox must be a finite x, y, width and height, not {box[:8]}")
    # CVAT states the box before its rotation, and ``write_detections`` adds the corners.
    attributes = entry.get("attributes")
    if isinstance(attributes, dict) and (degrees := float(attributes.get("rotation") or 0)):
        entry["corners"] = corners = _corners(box, math.radians(degrees))
        left, top = min(corners[::2]), min(corners[1::2])
        entry["bbox"] = [left, top, max(corners[::2]) - left, max(corners[1::2]) - top]
        entry["rotated"] = True
    elif "corners" in entry:
        entry["corners"] = [float(number) for number in entry["corners"]]
        if len(entry["corners"]) != 8:
            raise ValueError("corners must be the x and y of four points")
    entry["category_id"] = categories[entry["category_id"]]["id"]
    entry["area"] = float(entry.get("area") or box[2] * box[3])
    entry["iscrowd"] = int(entry.get("iscrowd") or 0)


def _corners(box: Sequence[float], angle: float = 0) -> list[float]:
    x, y, w, h = box
    return box_corners(x, y, x + w, y + h, angle)


def coco_annotations(path: Path) -> list[Annotation]:
    contents = read_coco(path)
    names = {category["id"]: category["name"] for category in contents["categories"]}
    entries: dict[object, list[dict]] = {image["id"]: [] for image in contents["images"]}
    for entry in contents["annotations"]:
        entries[entry["image_id"]].append(entry)
    # Roboflow lists the parent of all classes as a class of its own, which has no boxes.
    used = {entry["category_id"] for entry in contents["annotations"]}
    parents = {
        str(category.get("supercategory"))
        for category in contents["categories"]
        if category.get("supercategory") != category["name"]
    }
    classes = [name for id_, name in names.items() if id_ in used or name not in parents]
    return [
        image_annotation(path, image, entries[image["id"]], names, classes)
        for image in contents["images"]
    ]


def image_annotation(
    path: Path, image: dict, entries: Sequence[dict], names: dict, classes: Sequence[str] = ()
) -> Annotation:
    """One image of ``read_coco``'s result. ``names`` has the class of each category id."""
    labels = [
        Label(
            names[entry["category_id"]],
            entry.get("corners") or _corners(entry["bbox"]),
            f"annotation {entry['id']}",
            ignored=bool(entry["iscrowd"] or entry.get("ignore")),
            outline=None if "corners" in entry else _outline(entry.get("segmentation")),
        )
        for entry in entries
    ]
    return Annotation(
        path,
        "COCO",
        labels,
        image=image["file_name"],
        original=Path(image["original"]) if isinstance(image.get("original"), str) else None,
        size=(image["width"], image["height"]),
        classes=classes,
        has_angles=any("rotated" in entry for entry in entries),
    )


def _outline(segmentation: object) -> np.ndarray | None:
    """The points of all of an object's polygons, or None if it has a mask or nothing."""
    if not isinstance(segmentation, list):
        return None
    try:
        points = np.concatenate(segmentation).astype(np.float32).reshape(-1, 2)
    except (TypeError, ValueError):
        return None
    return points if len(points) >= 3 and np.isfinite(points).all() else None
