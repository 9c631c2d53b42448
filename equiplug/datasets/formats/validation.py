"""The checks that labels of every format must pass."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from ...errors import InputError
from .images import MAX_SIDE
from .labels import Annotation, LabelledImage

#: A box that is thinner than this many pixels has no area.
MIN_THICKNESS = 0.1
#: Up to this share of all boxes may have no area. They are slips of the mouse, and are left out.
MAX_SHARE_WITHOUT_AREA = 0.05
#: Normalised corners pass 1 where an object crosses the image's edge, but not this.
MAX_NORMALISED = 1.5
_NEXT = [1, 2, 3, 0]


def validate(
    annotation: Annotation, path: Path, size: tuple[int, int] | None, without_area: list[str]
) -> LabelledImage:
    """Checks one image's labels, and converts them to pixels.

    Args:
        size: The image's size as shown, or None if the image is not at hand.
        without_area: Receives the place of each box that is left out, for ``check_strays``.
    """
    if size and annotation.size and size != annotation.size:
        raise InputError(
            f"{annotation.file} is for an image of {_by(annotation.size)} pixels, but {path} is "
            f"shown at {_by(size)}. Labels must be for the image at its own size, and rotated as "
            "its EXIF says"
        )
    labels, size = annotation.labels, size or annotation.size
    scale = (size or (MAX_SIDE, MAX_SIDE)) if annotation.normalised else (1, 1)
    quads = np.array([label.corners for label in labels], float).reshape(-1, 4, 2) * scale
    if labels and not (kept := _check_quads(annotation, quads, path, size)).all():
        without_area += [f"{annotation.file}, {labels[i].place}" for i in np.flatnonzero(~kept)]
        labels, quads = [labels[i] for i in np.flatnonzero(kept)], quads[kept]
    return LabelledImage(
        path,
        size or (0, 0),
        tuple(label.name for label in labels),
        quads,
        np.array([label.difficulty for label in labels], int),
        np.array([label.ignored for label in labels], bool),
        annotation.file,
        {i: label.outline * scale for i, label in enumerate(labels) if label.outline is not None},
    )


def check_strays(without_area: Sequence[str], kept: int) -> None:
    """Refuses labels of which too many have no area to be slips."""
    total = kept + len(without_area)
    if len(without_area) > MAX_SHARE_WITHOUT_AREA * total:
        raise InputError(
            f"{without_area[0]}: a box must enclose an area, and {len(without_area)} of the "
            f"{total} boxes do not. If these are points or map coordinates, export boxes in pixels"
        )


def off_image(quads: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return ((quads.max(axis=1) <= 0) | (quads.min(axis=1) >= size)).any(axis=1)


def _check_quads(
    annotation: Annotation, quads: np.ndarray, path: Path, size: tuple[int, int] | None
) -> np.ndarray:
    """Raises for the first box that is wrong, and returns which boxes have an area."""

    def refuse(wrong: np.ndarray, reason: str) -> None:
        if wrong.any():
            place = annotation.labels[int(wrong.argmax())].place
            raise InputError(f"{annotation.file}, {place}: {reason}")

    reach = np.abs(quads).max(axis=(1, 2))
    refuse(~(reach < 1e9), "coordinates must be finite")
    if not annotation.normalised and reach.max() <= MAX_NORMALISED:
        refuse(reach > 0, f"the coordinates look normalised, but {annotation.format} takes pixels")

    points = quads[..., 0] + 1j * quads[..., 1]
    edges = points[:, _NEXT] - points
    # At each corner, twice the signed area of the triangle that its two edges span.
    bends = (edges.conj() * edges[:, _NEXT]).imag
    least = MIN_THICKNESS * np.abs(edges).max(axis=1, keepdims=True)
    refuse(
        ((bends > least).sum(axis=1) == 2) & ((bends < -least).sum(axis=1) == 2),
        "the corners cross; they must go around the box",
    )
    has_area = np.abs(bends.sum(axis=1)) / 4 > least[:, 0]

    if size:
        outside = has_area & off_image(quads, size)
        if outside.any():
            reason = f"the box is wholly off the image, as {path} has {_by(size)} pixels"
            refuse(outside & (reach > MAX_SIDE), f"{reason}. These look like map coordinates")
            refuse(outside, reason)
    return has_area


def _by(size: tuple[int, int]) -> str:
    return f"{size[0]} x {size[1]}"
