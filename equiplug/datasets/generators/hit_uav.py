"""Converts HIT-UAV's oriented labels to DOTA's layout, with all vehicles as one class."""

import shutil
from collections import Counter
from dataclasses import replace
from pathlib import Path

from ..formats.dota import oriented_boxes, write_labels
from ..formats.files import JPEG, by_stem, read_lines
from ..formats.fronts import start_at_front
from ..formats.images import image_size
from ..formats.validation import check_strays, validate
from ..formats.voc_xml import read_voc

CREDIT = (
    'Images and labels: Suo, Wang, Zhang, Chen, Zhou and Shi, "HIT-UAV", Scientific Data 10, '
    "227 (2023), CC BY 4.0."
)
VEHICLES = ("car", "othervehicle")
OTHERS = ("person", "bicycle", "dontcare")


def convert(source: Path, folder: Path) -> Counter[str]:
    """Converts each ``splits/NAME.txt`` of image ids, and counts the boxes that it left out.

    ``source`` also holds ``Annotations/ID.xml`` and ``JPEGImages/ID.jpg``.
    """
    splits = _read_splits(source / "splits")
    labels = by_stem(source / "Annotations", (".xml",))
    images = by_stem(source / "JPEGImages", JPEG)
    kept, without_area = 0, list[str]()
    left_out: Counter[str] = Counter()
    for stem, (split, place) in splits.items():
        if stem not in labels or stem not in images:
            missing = f"JPEGImages/{stem}.jpg" if stem in labels else f"Annotations/{stem}.xml"
            raise FileNotFoundError(f"{place}: there is no {source / missing}")
        image = validate(
            read_voc(labels[stem]), images[stem], image_size(images[stem]), without_area
        )
        # roLabelImg measures its angle to the right edge.
        image = replace(image, quads=start_at_front(image.quads, "right"))
        kept += len(image.names)
        vehicles = []
        for box in oriented_boxes(image):
            name = box.name.lower()
            if name in VEHICLES:
                vehicles.append(box._replace(name="vehicle"))
            elif name in OTHERS:
                left_out[name] += 1
            else:
                known = ", ".join(VEHICLES + OTHERS)
                raise ValueError(f"{image.label_file}: class {box.name!r} is none of {known}")
        shutil.copyfile(image.path, write_labels(folder / split, f"{stem}.jpg", vehicles))
    check_strays(without_area, kept)
    return left_out


def _read_splits(folder: Path) -> dict[str, tuple[str, str]]:
    """For each image id, its split and the place that lists it."""
    splits: dict[str, tuple[str, str]] = {}
    for name, path in by_stem(folder, (".txt",)).items():
        lines = read_lines(path)
        if not lines:
            raise ValueError(f"{path} lists no image")
        for number, stem in lines:
            place = f"{path}, line {number}"
            split, first = splits.setdefault(stem, (name.lower(), place))
            if split != name.lower():
                raise ValueError(f"{place}: {stem} is in two splits; see {first}")
    if not splits:
        raise FileNotFoundError(f"{folder} has no list of image ids, such as train.txt")
    return splits
