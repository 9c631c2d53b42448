"""Which page and bands of a TIFF file are its image."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from tifffile import EXTRASAMPLE, PHOTOMETRIC, TiffFile

from ...errors import InputError

#: TIFF and BigTIFF, in both byte orders.
_SIGNATURES = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
_GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE, PHOTOMETRIC.PALETTE)
_COLOUR = (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR, PHOTOMETRIC.SEPARATED)


def is_tiff(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(4) in _SIGNATURES


@contextmanager
def open_page(path: Path) -> Iterator[Any]:
    """The file's one page. Overviews and masks are not pages."""
    with TiffFile(path) as file:
        pages: list[Any] = [page.aspage() for page in file.pages]
        pages = [page for page in pages if not (page.is_reduced or page.is_mask)] or pages[:1]
        if not pages:
            raise ValueError("it is cut short or damaged")
        if (count := sum(page.imagedepth for page in pages)) > 1:
            raise InputError(f"{path} has {count} pages; save each page as a file of its own")
        _check_bands(path, pages[0])
        yield pages[0]


def _check_bands(path: Path, page: Any) -> None:
    if page.photometric not in _GREY + _COLOUR:
        model = getattr(page.photometric, "name", page.photometric)
        raise InputError(f"{path} has the colour model {model}; save it as RGB or grey")
    count = page.samplesperpixel
    has_alpha = tuple(page.extrasamples[-1:]) not in ((), (EXTRASAMPLE.UNSPECIFIED,))
    # One band beyond the grey or the three colours is left out, if the tags show which it is.
    if count - (has_alpha or (count == 4 and page.photometric in _COLOUR)) not in (1, 3):
        raise InputError(
            f"{path} has {count} bands. Which of them should the detector see? Save one band, or "
            "red, green and blue, as in: gdal_translate -b 3 -b 2 -b 1 IN.tif OUT.tif"
        )


def colour_bands(page: Any, samples: np.ndarray) -> np.ndarray:
    """From the page's (H, W, bands) samples to one grey band, or to blue, green and red."""
    if page.photometric == PHOTOMETRIC.PALETTE:
        return (page.colormap[::-1].T >> 8).astype(np.uint8)[samples[..., 0].astype(np.uint16)]
    if page.photometric == PHOTOMETRIC.SEPARATED:
        light = 1 - samples[..., :4] / np.float32(2**page.bitspersample - 1)
        return (255 * light[..., 2::-1] * light[..., 3:]).round().astype(np.uint8)
    bands = samples[..., 2::-1] if samples.shape[2] > 2 else samples[..., :1]
    if page.bitspersample < 8:
        bands = bands * np.uint8(255 // (2**page.bitspersample - 1))
    if page.photometric == PHOTOMETRIC.MINISWHITE:
        return -bands if bands.dtype.kind == "f" else ~bands
    return bands


def no_data(page: Any) -> float | None:
    """The value that GDAL's tag declares to mean "nothing was measured"."""
    return page.nodata if "GDAL_NODATA" in page.tags else None
