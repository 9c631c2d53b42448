"""Draws boxes with OpenCV, which copes with huge images, and their tags with Pillow."""

import functools
from collections.abc import Sequence
from pathlib import Path

import cv2
import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

#: Light colours, in BGR, that stand out on asphalt, grass and water and can carry black text.
_COLOURS = [
    (0, 215, 255), (255, 230, 0), (230, 110, 255), (60, 255, 120), (60, 140, 255),
    (255, 170, 120), (130, 130, 255), (200, 255, 170), (255, 150, 190), (160, 255, 255),
]  # fmt: skip
_BLACK = (0, 0, 0)
#: OpenCV takes positions with this many fractional bits.
_SHIFT = 4
_LONGEST_TAG = 40


def class_colour(label: int) -> tuple[int, ...]:
    """After the palette, its colours return in paler and darker shades."""
    lap, place = divmod(int(label), len(_COLOURS))
    towards, share = (255 * (lap % 2), 0.45 if lap % 2 else 0.3) if lap else (0, 0)
    return tuple(round(part + share * (towards - part)) for part in _COLOURS[place])


def draw(
    picture: np.ndarray,
    quads: np.ndarray,
    labels: Sequence[int] | np.ndarray,
    tags: Sequence[str],
    heading: bool,
) -> None:
    """Draws (n, 4, 2) corners on a uint8 BGR picture, with an arrow to the front if ``heading``.

    In a crowd a tag is left out where it would hide another tag or object. The first tag of each
    class is always drawn, and explains its colour.
    """
    if not len(quads):
        return
    quads = np.asarray(quads, np.float64).clip(-1e6, 1e6)
    narrow_side = np.median(np.linalg.norm(quads[:, [1, 3]] - quads[:, :1], axis=2).min(axis=1))
    width = max(round(min(max(picture.shape) / 450, narrow_side / 12)), 1)
    colours = [class_colour(label) for label in labels]
    # A dark line beneath each coloured one keeps it visible on a light ground.
    for quad in quads:
        _draw_box(picture, quad, _BLACK, width + 1, heading)
    for quad, colour in zip(quads, colours, strict=True):
        _draw_box(picture, quad, colour, width, heading)

    taken = np.zeros(picture.shape[:2], np.uint8)
    for quad in quads:
        core = (quad + quad.mean(axis=0)) / 2
        cv2.fillConvexPoly(taken, core.round().astype(np.int32), (1,))
    named = set()
    for quad, label, tag, colour in zip(quads, labels, tags, colours, strict=True):
        patch = _render_tag(tag[:_LONGEST_TAG], colour, 7 + 4 * width)
        patch = patch[: picture.shape[0], : picture.shape[1]]
        places = [_place(picture, patch, quad, above) for above in (True, False)]
        free = [place for place in places if not taken[place].any()]
        if free or label not in named:
            place = (free or places)[0]
            picture[place], taken[place] = patch, 1
            named.add(label)


def _draw_box(
    picture: np.ndarray, quad: np.ndarray, colour: tuple[int, ...], width: int, heading: bool
) -> None:
    corners = ((quad - 0.5) * 2**_SHIFT).round().astype(np.int32)
    cv2.polylines(picture, [corners], True, colour, width, cv2.LINE_AA, _SHIFT)
    if heading:
        centre, front = (x.mean(axis=0).astype(int).tolist() for x in (corners, corners[:2]))
        cv2.arrowedLine(picture, centre, front, colour, width, cv2.LINE_AA, _SHIFT, 0.4)


def _place(
    picture: np.ndarray, patch: np.ndarray, quad: np.ndarray, above: bool
) -> tuple[slice, slice]:
    """The rows and columns of a tag that touches the box's highest or lowest corner."""
    height, width = patch.shape[:2]
    x, y = min(quad.round().tolist(), key=lambda xy: (xy[1] if above else -xy[1], xy[0]))
    top = int(np.clip(y - height * above, 0, picture.shape[0] - height))
    left = int(np.clip(x, 0, picture.shape[1] - width))
    return slice(top, top + height), slice(left, left + width)


@functools.lru_cache(maxsize=1024)
def _render_tag(text: str, colour: tuple[int, ...], size: int) -> np.ndarray:
    font = ImageFont.truetype(Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf"), size)
    text = " ".join(text.split())
    patch = Image.new("RGB", (round(font.getlength(text)) + 4, sum(font.getmetrics())), colour)
    ImageDraw.Draw(patch).text((2, 0), text, _BLACK, font)
    return np.asarray(patch)
