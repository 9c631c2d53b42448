"""Lists the files of a data set, and sorts them by what they are for."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path

from ...errors import InputError
from .files import IMAGES, MAX_SET_BYTES, read_lines, read_text, seen_from, walk
from .sniffing import is_data_yaml
from .yolo import ClassList, read_class_list, read_data_yaml

IMAGE_FOLDERS = ("images", "jpegimages")
LABEL_FOLDERS = ("labels", "annfiles", "labeltxt", "annotations")
#: ``write_detections`` notes in this file which image each label file is for.
ORIGINALS = "originals.json"
_YAML = (".yaml", ".yml")
_CLASS_LIST = re.compile(r"(_?classes|labels|predefined_classes)\.txt|.*\.(names|labels)")
_ROW_OF_NUMBERS = re.compile(r"([-\d.e]+\s+){4}")
#: Files and boxes that are left out, by the reason.
Skipped = defaultdict[str, list[str]]


@dataclass
class Listing:
    images: list[Path] = field(default_factory=list)
    #: Every file that may hold labels or list a split.
    others: list[Path] = field(default_factory=list)
    #: By the folder that holds each.
    class_lists: dict[Path, ClassList] = field(default_factory=dict)
    #: The image of each label file that ``write_detections`` wrote, by its path.
    originals: dict[Path, Path] = field(default_factory=dict)

    def classes_for(self, folder: Path) -> ClassList | None:
        """The nearest ``data.yaml`` at or above a folder, or else the nearest list, or else any."""
        lists = [self.class_lists[up] for up in (folder, *folder.parents) if up in self.class_lists]
        lists = lists or list(self.class_lists.values())
        return min(lists, key=lambda found: found.file.suffix.lower() not in _YAML, default=None)

    def stated_classes(self) -> list[str]:
        """The names in all lists, but for those that a ``data.yaml`` takes the place of."""
        lists = (found for up, found in self.class_lists.items() if self.classes_for(up) is found)
        return [name for found in lists for name in found.names.values()]


def list_files(root: Path) -> list[Path]:
    """The files under a folder, and those that a ``data.yaml`` points to. ``root`` may be one."""
    if root.is_dir():
        files = list(walk(root))
    elif root.is_file() and root.suffix.lower() in _YAML:
        files = [root]
    elif root.exists():
        raise InputError(f"{root} is neither a folder nor a data.yaml; give the data set's folder")
    else:
        raise InputError(f"there is no folder {root}")
    walked = [root]
    for data_yaml in _data_yamls(files):
        for source in (x for split in read_data_yaml(data_yaml).splits.values() for x in split):
            for folder in _folders_of(source):
                if not any(map(folder.is_relative_to, walked)):
                    walked.append(folder)
                    files += (path for path in walk(folder) if path.suffix.lower() not in _YAML)
    return list(dict.fromkeys(files))


def _folders_of(source: Path) -> Iterator[Path]:
    """The folders of a split's images, and those in which YOLO keeps their labels."""
    folders = {source}
    if source.is_file():
        entries = (source.parent / line.text.replace("\\", "/") for line in read_lines(source))
        folders = {entry.parent for entry in entries}
        # A list from another machine is taken to be for the images that lie below it.
        folders = {seen_from(source.parent, x) if x.is_dir() else source.parent for x in folders}
    for folder in sorted(folders):
        yield folder
        if images := [up for up in (folder, *folder.parents) if up.name.lower() in IMAGE_FOLDERS]:
            for name in ("labels", "labelTxt"):
                yield images[0].parent / name / folder.relative_to(images[0])


def _data_yamls(files: Iterable[Path]) -> list[Path]:
    """At most one for each folder."""
    by_folder = defaultdict(list)
    for path in files:
        if path.suffix.lower() in _YAML and is_data_yaml(path):
            by_folder[path.parent].append(path)
    chosen = []
    for paths in by_folder.values():
        paths = [path for path in paths if path.name.lower() == "data.yaml"] or paths
        if len(paths) > 1:
            raise InputError(
                f"{paths[0]} and {paths[1]} both describe a data set; give one of them"
            )
        chosen += paths
    return chosen


def is_class_list(path: Path) -> bool:
    """The labels of an image called ``classes.jpg`` have such a name too, but rows of numbers."""
    if not _CLASS_LIST.fullmatch(path.name.lower()):
        return False
    return not any(_ROW_OF_NUMBERS.match(line.text) for line in read_lines(path))


def sort_files(files: Iterable[Path]) -> Listing:
    listing = Listing()
    for path in files:
        (listing.images if path.suffix.lower() in IMAGES else listing.others).append(path)
    listing.class_lists = {
        path.parent: read_data_yaml(path) for path in _data_yamls(listing.others)
    }
    used = {found.file for found in listing.class_lists.values()}
    for path in listing.others:
        if path.name == ORIGINALS:
            listing.originals |= _read_originals(path)
            used.add(path)
        elif is_class_list(path):
            if (found := read_class_list(path)).names:
                listing.class_lists.setdefault(path.parent, found)
            used.add(path)
    listing.others = [path for path in listing.others if path not in used]
    return listing


def _read_originals(path: Path) -> dict[Path, Path]:
    try:
        entries = json.loads(read_text(path, MAX_SET_BYTES)).items()
        return {path.parent / labels: Path(image) for labels, image in entries}
    except (ValueError, AttributeError, TypeError, RecursionError) as error:
        raise InputError(
            f"{path} must give an image's path for each label file: {error}"
        ) from error
