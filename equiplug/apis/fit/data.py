"""The images that ``fit`` trains and validates on, and how its config names them."""

import hashlib
import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from ...datasets.formats.folder import read_folder
from ...datasets.formats.labels import LabelledImage
from ...datasets.holdout import hold_out
from ...errors import InputError


class Split(NamedTuple):
    images: Sequence[LabelledImage]
    root: Path
    #: The name that the folder gives these images, or None if a list must name them.
    name: str | None

    def listing(self) -> str:
        folder = self.root if self.root.is_dir() else self.root.parent
        return "".join(f"{os.path.relpath(image.path, folder)}\n" for image in self.images)

    def count_objects(self) -> Counter[str]:
        """By class in lower case, without the ignored ones."""
        pairs = (pair for x in self.images for pair in zip(x.names, x.ignored, strict=True))
        return Counter(name.casefold() for name, ignored in pairs if not ignored)


@dataclass(frozen=True)
class FitData:
    train: Split
    val: Split
    classes: tuple[str, ...]
    #: The classes that only the val folder has.
    skip: list[str]
    oriented: bool
    #: What was found, by topic, and the files that were left out.
    summary: dict[str, str]
    skipped: list[str]

    def val_labels(self, classes: Sequence[str]) -> dict[str, int]:
        """The label of each name in lower case. YOLO's numbers stand for the classes too."""
        numbers = {str(label): label for label in range(len(classes))}
        return numbers | {name.casefold(): label for label, name in enumerate(classes)}

    def digest(self) -> str:
        """Changes if an image or a label is added, removed, edited or moved to the other split."""
        digest = hashlib.sha256(repr(self.classes).encode())
        for split in (self.train, self.val):
            digest.update(repr((str(split.root), len(split.images))).encode())
            for image in split.images:
                digest.update(repr((image.path.name, image.names)).encode() + image.quads.tobytes())
        return digest.hexdigest()


def read_data(root: Path, val_root: Path | None, front: str | None) -> FitData:
    root = root.resolve()
    folder = read_folder(root, front)
    classes, skipped, skip = folder.classes, folder.describe_skipped(), []
    if "train" in folder.splits:
        train = Split(folder.splits["train"], root, "train")
    else:
        reserved = {image for name in ("val", "test") for image in folder.splits.get(name, ())}
        rest = [image for image in folder.images if image not in reserved]
        train = Split(rest, root, None if reserved else "all")
        if not rest:  # The user pointed at a folder that is only a val or a test split.
            train = Split(folder.images, root, "all")

    if val_root:
        val_root = val_root.resolve()
        other = read_folder(val_root, front)
        name = "val" if "val" in other.splits else "all"
        val, why = Split(other.splits.get(name, other.images), val_root, name), f"from {val_root}"
        known = {name.casefold() for name in classes}
        skip = [] if other.numbered else [x for x in other.classes if x.casefold() not in known]
        skipped += other.describe_skipped()
        skipped += [f"Left out the class {name!r} of --val, which training lacks" for name in skip]
        train = _without(train, val)
    elif "val" in folder.splits and train.name != "all":
        val, why = Split(folder.splits["val"], root, "val"), "the folder's own val split"
    else:
        kept, held, why = hold_out(list(train.images))
        train, val = Split(kept, root, None), Split(held, root, None)

    counts = train.count_objects()
    for name, split in dict(training=train, validation=val).items():
        if not split.count_objects():
            raise InputError(
                f"the {len(split.images)} {name} images of {split.root} have no object"
            )
    kind = (
        "oriented boxes with a heading"
        if front
        else "oriented boxes"
        if folder.oriented
        else "upright boxes"
    )
    summary = dict(
        labels=f"{folder.format}, {kind}",
        classes=", ".join(f"{name} ({counts[name.casefold()]})" for name in classes),
        train=f"{len(train.images)} images",
        val=f"{len(val.images)} images: {why}",
    )
    return FitData(train, val, classes, skip, folder.oriented, summary, skipped)


def _without(train: Split, val: Split) -> Split:
    """``--val`` may lie inside the training folder, and must not be trained on."""
    if not (val.root.is_relative_to(train.root) or train.root.is_relative_to(val.root)):
        return train
    held = {image.path for image in val.images}
    rest = [image for image in train.images if image.path not in held]
    if not rest:
        raise InputError(f"--val {val.root} holds every training image")
    return train if len(rest) == len(train.images) else Split(rest, train.root, None)
