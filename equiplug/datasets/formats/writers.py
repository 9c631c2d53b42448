"""Writes detections as labels, which other tools and ``read_folder`` can read."""

import csv
import io
import json
import math
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import yaml

from ...errors import InputError
from ...staging import write_bytes
from ...structures.boxes import to_quads
from .csv_table import CORNER_COLUMNS, UPRIGHT_COLUMNS, escape_cell
from .dota import dota_row
from .listing import ORIGINALS
from .validation import MIN_THICKNESS, off_image


class ImageDetections(NamedTuple):
    #: The stem of its label file, which no other image shares.
    name: str
    path: Path
    size: tuple[int, int]
    #: Rows of x1, y1, x2, y2, or of cx, cy, w, h, angle with w along any heading.
    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray

    @property
    def oriented(self) -> bool:
        return self.boxes.shape[1] == 5

    @property
    def file_name(self) -> str:
        return self.name + self.path.suffix


#: The text of each file, by its path from the output folder.
Files = dict[str, str]


def write_detections(
    out: Path, format: str, classes: Sequence[str], results: Sequence[ImageDetections]
) -> list[Path]:
    """Writes each file whole, and returns their paths.

    Oriented boxes are written as corners that start with the front edge. Only COCO and CSV keep the
    scores. A box without area or wholly off its image is left out, since it is no valid label.
    """
    if format not in _WRITERS:
        raise InputError(f"the format must be one of {', '.join(FORMATS)}, not {format!r}")
    names = [result.name for result in results]
    if len(set(names)) < len(names):
        raise ValueError("each image needs a name of its own, or one's labels would be lost")
    files = _WRITERS[format](classes, [_in_view(result) for result in results])
    for name, text in files.items():
        (out / name).parent.mkdir(parents=True, exist_ok=True)
        write_bytes(out / name, text.encode(errors="backslashreplace"))
    return [out / name for name in files]


def _in_view(result: ImageDetections) -> ImageDetections:
    boxes, scores, labels = map(np.asarray, (result.boxes, result.scores, result.labels))
    sides = boxes[:, 2:4] if boxes.shape[1] == 5 else boxes[:, 2:] - boxes[:, :2]
    kept = (sides > 2 * MIN_THICKNESS).all(axis=1)
    kept &= ~off_image(to_quads(boxes).round(2), result.size)
    return result._replace(
        path=Path(os.path.abspath(result.path)),
        boxes=boxes[kept].astype(float),
        scores=scores[kept].astype(float),
        labels=labels[kept],
    )


def _with_originals(texts: Files, results: Sequence[ImageDetections]) -> Files:
    """A text file cannot say which image it is for, so a file beside them does."""
    originals = {name: str(result.path) for name, result in zip(texts, results, strict=True)}
    return texts | {ORIGINALS: json.dumps(originals, indent=1) + "\n"}


def _class_list(classes: Sequence[str]) -> Files:
    return {"classes.txt": "".join(f"{name}\n" for name in classes)}


def _dota(classes: Sequence[str], results: Sequence[ImageDetections]) -> Files:
    texts = {}
    for result in results:
        objects = zip(to_quads(result.boxes), result.labels, strict=True)
        rows = [dota_row(quad, classes[label]) for quad, label in objects]
        texts[f"annfiles/{result.name}.txt"] = "".join(rows)
    return _with_originals(texts, results) | _class_list(classes)


def _yolo(classes: Sequence[str], results: Sequence[ImageDetections]) -> Files:
    texts = {}
    for result in results:
        if result.oriented:
            values = (to_quads(result.boxes) / result.size).reshape(-1, 8)
        else:
            first, last = result.boxes[:, :2] / result.size, result.boxes[:, 2:] / result.size
            values = np.hstack([(first + last) / 2, last - first])
        rows = [
            f"{label} {' '.join(f'{value:.7f}' for value in row)}\n"
            for label, row in zip(result.labels, values, strict=True)
        ]
        texts[f"labels/{result.name}.txt"] = "".join(rows)
    names = yaml.safe_dump(dict(names=dict(enumerate(map(str, classes)))), allow_unicode=True)
    return _with_originals(texts, results) | {"data.yaml": names}


def _coco(classes: Sequence[str], results: Sequence[ImageDetections]) -> Files:
    images, annotations = [], list[dict]()
    for image_id, result in enumerate(results, start=1):
        width, height = map(int, result.size)
        image = dict(id=image_id, file_name=result.file_name, width=width, height=height)
        images.append(image | dict(original=str(result.path)))
        objects = zip(result.boxes, result.scores, result.labels, strict=True)
        for (box, score, label), quad in zip(objects, to_quads(result.boxes), strict=True):
            first, sides = quad.min(axis=0), np.ptp(quad, axis=0)
            entry = dict(
                id=len(annotations) + 1,
                image_id=image_id,
                category_id=int(label) + 1,
                bbox=np.concatenate([first, sides]).round(2).tolist(),
                area=round(math.prod(box[2:4] if result.oriented else sides), 2),
                iscrowd=0,
                score=round(score, 4),
            )
            if result.oriented:  # COCO's tools show the polygon, and ours read the corners
                corners = quad.ravel().round(2).tolist()
                entry |= dict(segmentation=[corners], corners=corners)
            annotations.append(entry)
    categories = [dict(id=label + 1, name=name) for label, name in enumerate(classes)]
    contents = dict(info={}, images=images, annotations=annotations, categories=categories)
    return {"annotations.json": json.dumps(contents) + "\n"}


def _csv(classes: Sequence[str], results: Sequence[ImageDetections]) -> Files:
    oriented = any(result.oriented for result in results)
    columns = ("cx", "cy", "degrees", *CORNER_COLUMNS) if oriented else UPRIGHT_COLUMNS
    # With a byte order mark, a spreadsheet takes the text for UTF-8.
    text = io.StringIO()
    text.write("\ufeff")
    table = csv.writer(text)
    table.writerow(["filename", "width", "height", "class", "score", *columns, "original"])
    for result in results:
        values = result.boxes
        if result.oriented:
            corners = to_quads(values).reshape(-1, 8)
            values = np.hstack([values[:, :2], np.degrees(values[:, 4:]), corners])
        rows = [
            [escape_cell(classes[label]), f"{score:.4f}", *(f"{value:.2f}" for value in row)]
            for label, score, row in zip(result.labels, result.scores, values, strict=True)
        ]
        name, original = escape_cell(result.file_name), escape_cell(str(result.path))
        for row in rows or [[""] * (2 + len(columns))]:
            table.writerow([name, *result.size, *row, original])
    return {"detections.csv": text.getvalue()} | _class_list(classes)


_WRITERS: dict[str, Callable[[Sequence[str], Sequence[ImageDetections]], Files]] = dict(
    dota=_dota, yolo=_yolo, coco=_coco, csv=_csv
)
FORMATS = tuple(_WRITERS)
