"""Tells from names and contents which images are copies of one another, or neighbouring frames."""

import hashlib
import os
import re
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from datetime import datetime
from itertools import groupby, pairwise
from pathlib import Path
from statistics import median
from typing import NamedTuple

_CHANGES = (
    "aug|augmented|copy|crop|tile|patch|slice|[hv]?flip|flipped|flip[_-]?(?:lr|ud|h|v)|mirror|"
    "mirrored|rot|rotate|rotated|blur|noise|bright|brightness|dark|contrast|gr[ae]y|zoom|shear"
)
#: What augmenters, tilers and file managers add to the name of the source.
_ADDITION = re.compile(
    rf"(?:[_-](?:jpe?g|png|bmp|tiff?|webp))?\.rf\.[0-9a-z]+$"  # Roboflow
    rf"|__[\d.]+__\d+___\d+$"  # the tiles of DOTA's and MMRotate's splitters
    rf"|[_-](?:x\d+_?y\d+|y\d+_?x\d+|r\d+_?c\d+|row\d+_?col\d+)$"
    rf"|[_\-. ]+(?:{_CHANGES})(?:[_\- ]?\d+){{0,4}}$"
    rf"|^(?:aug|augmented|flip|flipped|rotated)\d*[_-]"
)
#: A date and time, a hash, a number or other text.
_TOKEN = re.compile(
    r"(?P<time>(?:19|20)\d\d-?[01]\d-?[0-3]\d[_\-t ]?[0-2]\d[_\-.:]?[0-5]\d[_\-.:]?[0-5]\d)"
    r"|(?P<hash>(?=\d*[a-f])[0-9a-f]{16,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12})"
    r"|(?P<number>\d{1,30})|(?P<text>[^\W\d]+?(?=[\d_]|\b))"
)
#: A number in the middle of the names counts frames if it has more values than this. With fewer,
#: it counts videos or scenes.
_MOST_SCENES = 30
#: A gap in the numbers that is this many times the usual one ends a sequence.
_BREAK = 10

#: Text sorts apart from numbers, because the first item says which it is.
Token = tuple[bool, float | str]


class Source(NamedTuple):
    """An image with its copies and tiles."""

    tokens: tuple[Token, ...]
    members: list[int]


#: Groups of images in order. A run is best kept together, and each of its groups must be.
Run = list[list[int]]


def find_copies(paths: Sequence[Path]) -> list[Source]:
    """Groups the indices of the images that come from one source."""
    stems = [_source_stem(path.stem) for path in paths]
    originals = defaultdict(list)
    for path, stem in zip(paths, stems, strict=True):
        if path.stem.lower() == stem:
            originals[stem].append(path.parent)
    # Copies may be in a folder of their own, but two videos' frames can share a name.
    keys = [
        (originals[stem][0] if len(originals[stem]) == 1 else path.parent, stem)
        for path, stem in zip(paths, stems, strict=True)
    ]
    merged: dict[tuple[Path, str], tuple[Path, str]] = {}

    def find(key: tuple[Path, str]) -> tuple[Path, str]:
        while key in merged:
            key = merged[key]
        return key

    for same in _identical_files(paths):
        first, *others = sorted({find(keys[index]) for index in same})
        merged.update(dict.fromkeys(others, first))
    members = defaultdict(list)
    for index, key in enumerate(keys):
        members[find(key)].append(index)
    return sorted(Source(_tokens(*key), indices) for key, indices in members.items())


def each_alone(paths: Sequence[Path]) -> list[Source]:
    return sorted(Source(_tokens(x.parent, x.stem.lower()), [i]) for i, x in enumerate(paths))


def find_runs(sources: Sequence[Source], largest: int, depth: int = 0) -> Iterator[Run]:
    """Splits sorted sources where their names first differ, and again while a part is too large."""
    children = [list(part) for _, part in groupby(sources, lambda x: x.tokens[depth : depth + 1])]
    if len(children) == 1 and len(sources[0].tokens) <= depth:
        yield [source.members for source in sources]
    elif len(children) == 1:
        yield from find_runs(sources, largest, depth + 1)
    else:
        numbered = [x for x in children if x[0].tokens[depth:] and x[0].tokens[depth][0]]
        is_last = all(len(child) == 1 for child in numbered)
        if len(numbered) > 1 and (is_last or len(numbered) > _MOST_SCENES):
            yield from _sequences(numbered, depth)
            children = children[: -len(numbered)]  # numbers sort last
        for child in children:
            if sum(len(source.members) for source in child) > largest:
                yield from find_runs(child, largest, depth + 1)
            else:
                yield [source.members for source in child]


def _sequences(frames: Sequence[Sequence[Source]], depth: int) -> list[Run]:
    numbers = [float(frame[0].tokens[depth][1]) for frame in frames]
    gaps = [0, *(after - before for before, after in pairwise(numbers))]
    longest, runs = _BREAK * median(gaps[1:]), [Run()]
    for frame, gap in zip(frames, gaps, strict=True):
        if gap > longest:
            runs.append([])
        runs[-1].append([index for source in frame for index in source.members])
    return runs


def _source_stem(stem: str) -> str:
    stem = stem.lower()
    while (shorter := _ADDITION.sub("", stem)) and shorter != stem:
        stem = shorter
    return stem


def _tokens(folder: Path, stem: str) -> tuple[Token, ...]:
    tokens: list[Token] = [(False, part) for part in folder.parts]
    for match in _TOKEN.finditer(stem):
        if match.lastgroup in ("time", "number"):
            tokens.append((True, _count(re.sub(r"\D", "", match[0]), match.lastgroup == "time")))
        else:
            tokens.append((False, match[0]))
    return tuple(tokens)


def _count(digits: str, is_time: bool) -> float:
    """A time is counted in seconds, so that the next minute or hour is no gap."""
    try:
        if is_time:
            return (datetime.strptime(digits, "%Y%m%d%H%M%S") - datetime.min).total_seconds()
    except ValueError:  # it only looks like a time
        pass
    return int(digits)


def _identical_files(paths: Sequence[Path]) -> list[list[int]]:
    """Each test is dearer than the last, and is run only on files that are still alike."""
    tests: list[Callable[[Path], object]] = [os.path.getsize, _middle_bytes, _digest]
    groups = [[index for index, path in enumerate(paths) if path.is_file()]]
    for test in tests:
        alike = defaultdict(list)
        for number, group in enumerate(groups):
            for index in group:
                alike[number, test(paths[index])].append(index)
        groups = [group for group in alike.values() if len(group) > 1]
    return groups


def _middle_bytes(path: Path) -> int:
    with path.open("rb") as file:
        file.seek(os.path.getsize(path) // 2)
        return hash(file.read(4096))


def _digest(path: Path) -> bytes:
    digest = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            digest.update(block)
    return digest.digest()
