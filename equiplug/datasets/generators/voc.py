"""Experiment 5 of Lieuw A Soe's thesis: a sample of PASCAL VOC2012 at 128x128."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from PIL import Image

from ..formats.coco import Box, Sample
from ..formats.files import JPEG, by_stem
from ..formats.images import read_image
from ..formats.validation import validate
from ..formats.voc_xml import read_voc

CREDIT = (
    "Images and labels: PASCAL VOC2012, by Everingham et al.; the images are under Flickr's terms."
)
CLASSES = (
    "aeroplane", "bicycle", "bird", "boat", "bottle", "bus", "car", "cat", "chair", "cow",
    "diningtable", "dog", "horse", "motorbike", "person", "pottedplant", "sheep", "sofa",
    "train", "tvmonitor",
)  # fmt: skip
SIZE = 128
_IMAGES = 2048 + 512


def voc_splits(source: Path, rng: np.random.Generator) -> dict[str, Iterator[Sample]]:
    """2,048 training and 512 test images, or all of a smaller source in that proportion."""
    labels = by_stem(source / "Annotations", (".xml",))
    images = by_stem(source / "JPEGImages", JPEG)
    if len(labels) < 5:
        raise ValueError(f"{source / 'Annotations'} must have at least 5 XML files")
    stems = rng.permutation(list(labels))[:_IMAGES].tolist()
    for stem in stems:
        if stem not in images:
            raise FileNotFoundError(f"{labels[stem]} has no image in {source / 'JPEGImages'}")
    cut = len(stems) * 4 // 5
    return {
        "train": (_sample(labels[stem], images[stem]) for stem in stems[:cut]),
        "test": (_sample(labels[stem], images[stem]) for stem in stems[cut:]),
    }


def _sample(labels: Path, path: Path) -> Sample:
    image = Image.fromarray(read_image(path)[..., ::-1])
    across, down = SIZE / image.width, SIZE / image.height
    labelled = validate(read_voc(labels), path, image.size, without_area=[])
    boxes = []
    for name, quad, difficult in zip(labelled.names, labelled.quads, labelled.ignored, strict=True):
        if name.lower() not in CLASSES:
            raise ValueError(f"{labels}: class {name!r} is not one of VOC's 20")
        (left, top), _, (right, bottom), _ = quad.tolist()
        if quad[1].tolist() != [right, top]:
            raise ValueError(f"{labels} has a rotated box, which VOC does not")
        # VOC counts pixels from 1, and includes both ends.
        x, y, w, h = left - 1, top - 1, right - left + 1, bottom - top + 1
        label = CLASSES.index(name.lower())
        boxes.append(Box(label, x * across, y * down, w * across, h * down, bool(difficult)))
    return Sample(np.asarray(image.resize((SIZE, SIZE), Image.Resampling.BILINEAR)), boxes)
