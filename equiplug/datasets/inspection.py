"""Describes a labelled folder in words and pictures, so that a slip in its labels shows."""

import difflib
import os
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from ..errors import InputError
from ..staging import write_whole
from .formats.folder import LabelledFolder
from .formats.images import read_image

_MOST_CLASSES_TO_COMPARE = 300


def box_counts(folder: LabelledFolder) -> dict[str, int]:
    """For each class that has boxes, in the folder's order."""
    counts = Counter(name for image in folder.images for name in image.names)
    return {name: counts[name] for name in folder.classes if name in counts}


def summary(folder: LabelledFolder) -> Iterator[str]:
    counts = box_counts(folder)
    kind = "oriented" if folder.oriented else "upright"
    yield f"{len(folder.images)} images, {sum(counts.values())} boxes ({folder.format}, {kind})"
    if folder.splits:
        yield "Splits: " + ", ".join(f"{len(x)} {name}" for name, x in folder.splits.items())
    difficulties, ignored = defaultdict[str, Counter[int]](Counter), Counter[str]()
    for image in folder.images:
        for name, level, flag in zip(image.names, image.difficulties, image.ignored, strict=True):
            difficulties[name][level] += 1
            ignored[name] += int(flag)
    for name in folder.classes:
        remarks = [
            f"{n} of difficulty {level}" for level, n in sorted(difficulties[name].items()) if level
        ]
        remarks += [f"{ignored[name]} ignored"] if ignored[name] else []
        remarks += _likely_typo(name, counts)
        yield f"{counts.get(name, 0):>9}  {name}" + (f"  ({', '.join(remarks)})" if remarks else "")


def _likely_typo(name: str, counts: dict[str, int]) -> list[str]:
    if len(counts) > _MOST_CLASSES_TO_COMPARE or name not in counts:
        return []
    commoner = {other.casefold(): other for other, n in counts.items() if n > 2 * counts[name]}
    alike = difflib.get_close_matches(name.casefold(), list(commoner), 1, 0.8)
    return [f"is it {commoner[other]!r}?" for other in alike]


def draw_labels(folder: LabelledFolder, source: Path, out: Path) -> str:
    """Writes a picture of each image with its labels, and returns a sentence that says so."""
    import cv2

    from ..apis.drawing import draw

    data = (source if source.is_dir() else source.parent).resolve()
    if data.is_relative_to(out.resolve()) or out.resolve().is_relative_to(data):
        raise InputError(f"--draw must be outside {data}, or its pictures would join the data")
    if out.exists() and (not out.is_dir() or any(out.iterdir())):
        raise InputError(f"{out} exists already; give --draw a new or empty folder")
    common = os.path.commonpath([os.path.abspath(image.path.parent) for image in folder.images])
    fronts = folder.oriented and folder.file_without_front is None
    labels = {name: label for label, name in enumerate(folder.classes)}

    def fill(scratch: Path) -> str:
        for image in folder.images:
            picture = read_image(image.path)
            flags = zip(image.names, image.ignored, strict=True)
            tags = [name + " (ignored)" * bool(flag) for name, flag in flags]
            draw(picture, image.quads, [labels[name] for name in image.names], tags, fronts)
            path = scratch / os.path.relpath(image.path, common)
            path.parent.mkdir(parents=True, exist_ok=True)
            name = path.name if path.suffix == ".jpg" else f"{path.name}.jpg"
            path.with_name(name).write_bytes(cv2.imencode(".jpg", picture)[1].tobytes())
        return f"The labels of {data.name}, drawn on its images."

    write_whole(out, fill)
    hint = ". Add --front to see the fronts" if folder.oriented and not fronts else ""
    return f"Drew {len(folder.images)} pictures in {out}{hint}"
