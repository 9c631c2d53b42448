"""Renders 16-bit and floating-point images in 8 bits, as a viewer would.

One range serves the whole image and all its channels, and it depends only on which values occur.
So the rendering commutes with quarter turns, flips and rolls of the channels.
"""

import math

import numpy as np

#: The range is chosen on about this many pixels.
_SAMPLE = 250_000
#: Up to this share of the pixels, at either end, may be hot or dead.
_OUTLIERS = 0.02
#: Such a pixel lies further from the others than this multiple of their spread.
_FENCE = 1.5
#: The remaining pixels, less this share at either end, span these levels. That leaves room for the
#: extreme details, which in thermal and satellite images are mostly bright ones.
_TAILS = 0.0005
_BLACK, _WHITE = 8, 220
#: No-data is by convention zero, a limit of the type, or this value or less.
_NEGATIVE_NO_DATA = -9999
_ROWS_AT_A_TIME = 256


def to_uint8(pixels: np.ndarray, no_data: float | None = None) -> np.ndarray:
    """An (H, W) or (H, W, C) image of any real type, in 8 bits. uint8 stays as it is."""
    if pixels.dtype == np.uint8:
        return pixels
    sample = pixels[np.ix_(*sample_grid(*pixels.shape[:2]))]
    return stretch(pixels, *display_range(sample, no_data))


def sample_grid(height: int, width: int) -> list[np.ndarray]:
    """The rows and the columns to choose the range on. Both lie alike from either end."""
    step = math.ceil(math.sqrt(height * width / _SAMPLE))
    halves = [(side, np.arange(0, (side + 1) // 2, step)) for side in (height, width)]
    return [np.union1d(half, side - 1 - half) for side, half in halves]


def display_range(sample: np.ndarray, no_data: float | None) -> tuple[float, float]:
    """The values that become black and white."""
    if sample.dtype == np.uint16 and not (sample % 257).any():
        return 0, 65535  # These are 8 bits that were saved as 16.
    is_float = sample.dtype.kind == "f"
    largest = np.finfo(sample.dtype).max if is_float else np.iinfo(sample.dtype).max
    values = sample[np.isfinite(sample) & (sample != no_data)]
    measured = values[(values != 0) & (values != largest) & (values > _NEGATIVE_NO_DATA)]
    # A drawing may have no more than one level besides black, which is then not no-data.
    values = measured if measured.size and np.ptp(measured) else values
    if not values.size:
        return 0, 1
    values = np.sort(values).astype(np.float64)
    low, high = _trim(values, _OUTLIERS)
    if high > low:
        reach = _FENCE * (high - low)
        values = values[(low - reach <= values) & (values <= high + reach)]
        low, high = _trim(values, _TAILS)
    else:
        low, high = values[0], values[-1]
    # An image that fills most of its bits, or of 0 to 1, is rendered already.
    white = 2.0 ** math.ceil(math.log2(max(high, 1)))
    if low >= 0 and high - low > white / 2:
        return 0, max(white - 1, high, 1)
    level = (high - low) / (_WHITE - _BLACK) or 1
    return low - _BLACK * level, high + (255 - _WHITE) * level


def _trim(ordered: np.ndarray, share: float) -> tuple[float, float]:
    count = int(share * len(ordered))
    return ordered[count], ordered[-1 - count]


def stretch(pixels: np.ndarray, low: float, high: float) -> np.ndarray:
    """Maps ``low`` to 0 and ``high`` to 255. NaN becomes 0."""
    out = np.empty(pixels.shape, np.uint8)
    for start in range(0, len(pixels), _ROWS_AT_A_TIME):
        rows = slice(start, start + _ROWS_AT_A_TIME)
        levels = np.fmin(np.fmax(pixels[rows].astype(np.float64), low), high)
        out[rows] = np.rint((levels - low) * (255 / (high - low)))
    return out
