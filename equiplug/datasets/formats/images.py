"""The one image reader, for training, testing and predicting.

OpenCV decodes the formats of photographs, and tifffile decodes TIFF. Both give the pixels as they
are stored, so that the size and the pixels follow the same EXIF orientation.
"""

import contextlib
import struct
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from ...errors import InputError
from . import tiff
from .bit_depth import to_uint8

#: As many as 22,000 x 22,000. DOTA's largest image has 20,000 x 20,000.
MAX_PIXELS = 500_000_000
#: A JPEG picture can be no longer.
MAX_SIDE = 65_000


def image_size(path: Path) -> tuple[int, int]:
    """Width and height as shown, from the header. Refuses what is no image, or too large a one."""
    width, height, orientation = _read_header(path)
    return (height, width) if orientation > 4 else (width, height)


def read_image(path: Path, grey: bool = False) -> np.ndarray:
    """The image as shown, in uint8: (H, W, 3) in BGR order, or with ``grey`` (H, W)."""
    import cv2

    *_, orientation = _read_header(path)
    with reading(path):
        if tiff.is_tiff(path):
            with tiff.open_page(path) as page:
                samples = np.moveaxis(page.asarray(squeeze=False), 0, -1)
                samples = samples.reshape(page.imagelength, page.imagewidth, -1)
                pixels = to_uint8(tiff.colour_bands(page, samples), tiff.no_data(page))
        else:
            flags = cv2.IMREAD_ANYDEPTH | cv2.IMREAD_IGNORE_ORIENTATION
            flags |= cv2.IMREAD_GRAYSCALE if grey else cv2.IMREAD_COLOR
            decoded = cv2.imdecode(np.fromfile(path, np.uint8), flags)
            if decoded is None:
                raise ValueError("it is cut short or damaged, or OpenCV has no decoder for it")
            pixels = to_uint8(decoded)
    return with_channels(_orient(pixels, orientation), grey)


def with_channels(pixels: np.ndarray, grey: bool) -> np.ndarray:
    """Converts grey or BGR pixels to contiguous (H, W) if ``grey``, and otherwise to (H, W, 3)."""
    import cv2

    pixels = np.ascontiguousarray(pixels)
    if pixels.ndim == 3 and pixels.shape[2] == 3:
        return cv2.cvtColor(pixels, cv2.COLOR_BGR2GRAY) if grey else pixels
    return pixels.reshape(pixels.shape[:2]) if grey else cv2.cvtColor(pixels, cv2.COLOR_GRAY2BGR)


def from_pillow(image: Image.Image, grey: bool = False) -> np.ndarray:
    """What :func:`read_image` gives for the same image in a file."""
    is_deep = image.mode.startswith(("I", "F"))
    pixels = np.asarray(image) if is_deep else np.asarray(image.convert("RGB"))[..., ::-1]
    return with_channels(_orient(to_uint8(pixels), _orientation(image)), grey)


@contextlib.contextmanager
def reading(path: Path) -> Iterator[None]:
    """Names the file in whatever a decoder raises."""
    try:
        yield
    except (InputError, ImportError, MemoryError):
        raise
    except Exception as error:  # Each codec has error classes of its own.
        raise InputError(f"{path} is not a readable image: {error}") from error


@contextlib.contextmanager
def open_header(path: Path) -> Iterator[Image.Image]:
    """Pillow's view of a file, without its limit on the pixels, which we do not let it decode."""
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with reading(path), Image.open(path) as image:
            yield image
    finally:
        Image.MAX_IMAGE_PIXELS = limit


def _read_header(path: Path) -> tuple[int, int, int]:
    """The stored width and height, and the EXIF orientation."""
    with reading(path):
        if tiff.is_tiff(path):
            with tiff.open_page(path) as page:
                width, height = page.imagewidth, page.imagelength
                orientation = _valid(page.tags.valueof("Orientation"))
        else:
            with open_header(path) as image:
                (width, height), orientation = image.size, _orientation(image)
                # The further frames of a phone's JPEG (MPO) are previews and gain maps.
                if getattr(image, "is_animated", False) and image.format != "MPO":
                    raise InputError(f"{path} has several frames; save each as a file of its own")
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise InputError(
            f"{path} has {width} x {height} pixels, and the limits are {MAX_PIXELS:,} in all "
            f"and {MAX_SIDE:,} a side"
        )
    return width, height, orientation


def _orientation(image: Image.Image) -> int:
    # This avoids getexif(), which decodes a whole PNG. Viewers ignore a damaged EXIF block too.
    exif = Image.Exif()
    with contextlib.suppress(SyntaxError, struct.error):
        exif.load(image.info.get("exif", b""))
    return _valid(exif.get(ExifTags.Base.Orientation))


def _valid(orientation: Any) -> int:
    return int(orientation) if orientation in range(1, 9) else 1


def _orient(pixels: np.ndarray, orientation: int) -> np.ndarray:
    """Orientations 1 to 4 are the four mirror images, and 5 to 8 those of the transposed image."""
    pixels = pixels.swapaxes(0, 1) if orientation > 4 else pixels
    return np.flip(pixels, [(), (1,), (0, 1), (0,)][(orientation - 1) % 4])


def unreadable(path: Path | str) -> InputError:
    return InputError(f"{path} is not a readable image: it is cut short or damaged")
