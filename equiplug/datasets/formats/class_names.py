"""Settles which spellings are one class, and in which order the classes come."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from .labels import LabelledImage

#: The digits and Latin letters that East Asian keyboards type.
_FULL_WIDTH = re.compile("[\uff10-\uff19\uff21-\uff3a\uff41-\uff5a]+")


def name_key(name: str) -> str:
    """Equal for names that differ only in letter case, spacing, a final period or Unicode form."""
    return unicodedata.normalize("NFKC", _tidy(name)).casefold().removesuffix(".")


def _tidy(name: str) -> str:
    name = _FULL_WIDTH.sub(lambda match: unicodedata.normalize("NFKC", match[0]), name)
    return unicodedata.normalize("NFC", " ".join(name.split()))


def merge_spellings(
    stated: Iterable[str], images: list[LabelledImage]
) -> tuple[tuple[str, ...], list[LabelledImage]]:
    """The classes, and the images with each name in its stated or else its commonest spelling.

    Two stated names are two classes even if they differ only in letter case, as chess pieces do.
    """
    listed = dict.fromkeys(map(_tidy, stated))
    counts = Counter(name for image in images for name in image.names)
    ranked = [*sorted(counts, key=lambda name: (counts[name], -len(name), name)), *listed]
    spellings = {name_key(name): _tidy(name) for name in ranked}
    new = {x: _tidy(x) if _tidy(x) in listed else spellings[name_key(x)] for x in counts}
    if any(name != spelling for name, spelling in new.items()):
        images = [replace(x, names=tuple(new[name] for name in x.names)) for x in images]
    return (*listed, *sorted(set(new.values()) - listed.keys(), key=_natural_order)), images


def _natural_order(name: str) -> list:
    """A sort key that ignores letter case, and puts 2 before 10."""
    parts = re.split(r"([0-9]{1,30})", name.casefold())
    return [int(part) if place % 2 else part for place, part in enumerate(parts)]
