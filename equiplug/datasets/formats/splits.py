"""Finds which images a data set means for training, validation and testing."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path

from .files import read_lines
from .listing import LABEL_FOLDERS, Listing, Skipped
from .pairing import ImageIndex
from .split_names import split_named

_LIST_FOLDERS = ("main", "imagesets", "splits", *LABEL_FOLDERS)


def is_split_list(path: Path, root: Path) -> bool:
    """Whether it lists a split, as ``ImageSets/Main/train.txt`` or ``splits/val.txt`` does."""
    placed = path.parent == root or path.parent.name.lower() in _LIST_FOLDERS
    return placed and path.suffix.lower() == ".txt" and split_named(path.stem) is not None


def find_splits(
    listing: Listing, lists: Sequence[Path], named: Mapping[Path, set[str]], skipped: Skipped
) -> dict[str, set[Path]]:
    """The images of train, val and test, as far as the data set states them.

    Args:
        lists: Files that list a split. A ``data.yaml`` takes their place.
        named: For each labelled image, the splits that its folders and label files are named
            after. They count only for splits and images that are not listed.
    """
    listed = _listed(listing, lists, list(named), skipped)
    members, in_a_list = defaultdict(set, listed), set[Path]().union(*listed.values())
    for image, names in named.items():
        if image not in in_a_list:
            for name in names - listed.keys():
                members[name].add(image)
    if not members:
        return {}
    val, test = members["val"], members["test"]
    train = members["train"] or members["trainval"] - val or named.keys() - val - test
    # A score on images that were trained on would mislead.
    for name, split in dict(val=val, test=test).items():
        if shared := split & train:
            skipped[f"{name} images that are also in train"] = sorted(map(str, shared))
    if apart := named.keys() - train - val - test:
        skipped["images that are in no split"] = sorted(map(str, apart))
    splits = dict(train=train, val=val - train, test=test - train)
    return {name: split for name, split in splits.items() if split}


def _listed(
    listing: Listing, lists: Sequence[Path], images: Sequence[Path], skipped: Skipped
) -> dict[str, set[Path]]:
    sources = []
    for class_list in listing.class_lists.values():
        sources += [(name, path) for name, paths in class_list.splits.items() for path in paths]
        if class_list.missing:
            skipped["splits that do not exist"] += class_list.missing
    sources = sources or [(path.stem, path) for path in lists]
    index = ImageIndex(images if any(path.is_file() for _, path in sources) else [], None)
    members = defaultdict[str, set[Path]](set)
    for name, source in sources:
        split = members[split_named(name) or name]
        if source.is_dir():
            split.update(x for x in images if x.parts[: len(source.parts)] == source.parts)
            continue
        for number, entry in read_lines(source):
            if image := index.at(entry, [source.parent]) or index.nearest(entry, source, None):
                split.add(image)
            else:
                skipped["listed images that are missing or unlabelled"].append(
                    f"{source}, line {number}"
                )
    return {name: split for name, split in members.items() if split}
