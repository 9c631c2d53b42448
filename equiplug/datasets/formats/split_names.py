"""Tells which split the name of a folder or file stands for."""

import re
from collections.abc import Iterable
from functools import lru_cache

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
