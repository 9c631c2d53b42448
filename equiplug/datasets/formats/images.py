"""Opens image files, within a limit on their size."""

from pathlib import Path
from typing import Any

import numpy as np
from PIL import ExifTags, Image

from ...errors import InputError

#: As many as 22,000 x 22,000. DOTA's largest image has 20,000 x 20,000.
MAX_PIXELS = 500_000_000
#: A JPEG picture can be no longer.
MAX_SIDE = 65_000


def image_size(path: Path) -> tuple[int, int]:
    """Width and height as shown, from the header. Refuses what is no image, or too large a one."""
    limit, Image.MAX_IMAGE_PIXELS = Image.MAX_IMAGE_PIXELS, None
    try:
        with Image.open(path) as image:
            width, height = image.size
            # Not getexif(), which decodes a PNG.
            exif = Image.Exif()
            exif.load(image.info.get("exif", b""))
    except (OSError, SyntaxError) as error:
        raise InputError(f"{path} is not a readable image: {error}") from error
    finally:
        Image.MAX_IMAGE_PIXELS = limit
    if width * height > MAX_PIXELS or max(width, height) > MAX_SIDE:
        raise InputError(
            f"{path} has {width} x {height} pixels, and the limits are {MAX_PIXELS:,} in all "
            f"and {MAX_SIDE:,} a side"
        )
    return (
        (height, width) if exif.get(ExifTags.Base.Orientation) in (5, 6, 7, 8) else (width, height)
    )


def read_rgb(path: Path) -> Image.Image:
    """By OpenCV, like the pipelines: upright as its EXIF says, and with 16 bits scaled to 8."""
    import cv2

    image_size(path)
    pixels = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_COLOR)
    if pixels is None:
        raise unreadable(path)
    return Image.fromarray(pixels[..., ::-1])


def unreadable(path: Path | str) -> InputError:
    return InputError(f"{path} is not a readable image: it is cut short or damaged")


class ChecksImages:
    """For a data set of mmengine's: a bad image is an error that names it."""

    def prepare_data(self: Any, idx: int) -> Any:
        entry = self.get_data_info(idx)
        if "://" in entry["img_path"]:
            return self.pipeline(entry)
        path = Path(entry["img_path"])
        size = image_size(path)
        if (labelled := (entry.get("width"), entry.get("height"))) not in (size, (None, None)):
            raise InputError(
                f"{path} is shown at {size} pixels, but {self.ann_file} says {labelled}. Labels "
                "must be for the image at its own size, and turned as its EXIF says"
            )
        try:
            return self.pipeline(entry)
        except AssertionError as error:  # how mmcv reports that decoding failed
            if "failed to load image" in str(error):
                raise unreadable(path) from error
            raise
