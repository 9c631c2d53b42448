"""Finds the image that a label file, or an entry in a list or a table, stands for."""

import os
from collections import defaultdict
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path, PurePosixPath

from ...errors import InputError
from .class_names import name_key
from .files import IMAGES
from .listing import IMAGE_FOLDERS, LABEL_FOLDERS
from .split_names import split_of


class ImageIndex:
    """A data set's images. Splits are told by the folders below ``root``, if one is given."""

    def __init__(self, images: Sequence[Path], root: Path | None) -> None:
        self.root = root
        self._by_path = {os.path.normpath(image): image for image in images}
        self._by_place: dict[tuple, list[Path]] = defaultdict(list)
        self._by_stem: dict[str, list[Path]] = defaultdict(list)
        for image in images:
            self._by_place[_place(image.parts[:-1]), image.stem].append(image)
            self._by_stem[name_key(image.stem)].append(image)

    def split(self, path: Path) -> str | None:
        """The split that the folders of a file name."""
        if self.root is None or path.parts[: len(self.root.parts)] != self.root.parts:
            return None
        return split_of(path.parts[len(self.root.parts) : -1])

    def has_stem(self, label_file: Path) -> bool:
        return name_key(_stem(label_file.stem)) in self._by_stem

    def beside(self, label_file: Path) -> Path | None:
        """The image of the same name in the same folder, or in ``images`` for ``labels``."""
        found = self._by_place.get((_place(label_file.parts[:-1]), label_file.stem), [])
        if len(found) > 1:
            found = [image for image in found if image.parent == label_file.parent] or found
        return _only(found, str(label_file))

    def at(self, name: str, folders: Sequence[Path]) -> Path | None:
        """The image whose path from one of ``folders`` is ``name``."""
        paths = (os.path.normpath(os.path.join(x, name.replace("\\", "/"))) for x in folders)
        return next(filter(None, map(self._by_path.get, paths)), None)

    def nearest(self, name: str, source: Path, split: str | None) -> Path | None:
        """The image of this name whose path is most like ``name``, and then like ``source``.

        Images of another split than ``split`` do not count.
        """
        stated = PurePosixPath(name.replace("\\", "/"))
        found = self._by_stem.get(name_key(_stem(stated.name)), [])
        if split and split != "trainval":
            found = [image for image in found if self.split(image) in (None, split, "trainval")]
        if len(found) > 1:
            likeness = [
                (
                    _shared_parts(image.parts[::-1], stated.parts[::-1]),
                    split is not None and self.split(image) == split,
                    source.stem in image.parts,
                    _shared_parts(image.parts, source.parts),
                )
                for image in found
            ]
            best = max(likeness)
            found = [image for image, like in zip(found, likeness, strict=True) if like == best]
        return _only(found, f"{name} in {source}")


def _shared_parts(first: Sequence[str], second: Sequence[str]) -> int:
    """How many parts two paths have in common before they differ."""
    same = [a == b for a, b in zip(first, second, strict=False)]
    return [*same, False].index(False)


def _only(found: Sequence[Path], what: str) -> Path | None:
    if len(found) > 1:
        raise InputError(f"{found[0]} and {found[1]} are two files for one name: {what}")
    return found[0] if found else None


@lru_cache(maxsize=4096)
def _place(folders: tuple[str, ...]) -> tuple[str, ...]:
    """A folder's path, without the parts that only keep labels and images apart."""
    return tuple(name for name in folders if name.lower() not in IMAGE_FOLDERS + LABEL_FOLDERS)


def _stem(name: str) -> str:
    """Without its suffix only if that is an image's, because ids such as ``a.1`` have dots too."""
    stem, suffix = os.path.splitext(name)
    return stem if suffix.lower() in IMAGES else name
