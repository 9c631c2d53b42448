"""Finds which images a data set means for training, validation and testing."""

import re
from collections import defaultdict
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path

_SPLITS = {
    **dict.fromkeys(["train", "training"], "train"),
    **dict.fromkeys(["val", "valid", "validation"], "val"),
    **dict.fromkeys(["test", "testing"], "test"),
    "trainval": "trainval",
}
#: Words that come with a split's name, as in ``instances_val2017`` and ``obj_train_data``.
_FILLERS = {"instances", "annotations", "coco", "images", "labels", "obj", "data", "set", "split"}


@lru_cache(maxsize=4096)
def split_named(name: str) -> str | None:
    """The split that a folder's or a file's name stands for, if any."""
    words = set(re.findall(r"[^\W\d_]+", name.lower())) - _FILLERS
    return _SPLITS.get(words.pop()) if len(words) == 1 else None


def split_of(names: Iterable[str]) -> str | None:
    """The split of the last of a path's parts that names one."""
    return next(filter(None, map(split_named, reversed(list(names)))), None)


def is_split_list(path: Path, root: Path) -> bool:
    """Whether it lists a split, as ``ImageSets/Main/train.txt`` or ``splits/val.txt`` does."""
    placed = path.parent == root or path.parent.name.lower() in ("main", "imagesets", "splits")
    return placed and path.suffix.lower() == ".txt" and split_named(path.stem) is not None


def separate(
    members: dict[str, set[Path]], skipped: defaultdict[str, list[str]]
) -> dict[str, set[Path]]:
    """Train, val and test. A score on images that were trained on would mislead, so none is."""
    val, test = members.get("val", set()), members.get("test", set())
    train = members.get("train") or members.get("trainval", set()) - val
    for name, split in dict(val=val, test=test).items():
        if shared := split & train:
            skipped[f"{name} images that are also in train"] = sorted(map(str, shared))
    splits = dict(train=train, val=val - train, test=test - train)
    return {name: split for name, split in splits.items() if split}
