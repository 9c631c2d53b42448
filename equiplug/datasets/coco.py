"""Writes COCO's layout: ``SPLIT/*.png`` and ``annotations/SPLIT.json``."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image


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
