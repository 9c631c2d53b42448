"""The rules that choose a detector's scale, window, levels and batch from a fingerprint."""

import math
from dataclasses import dataclass

import numpy as np

from ...errors import InputError
from .fingerprint import Fingerprint

#: In the network's pixels: the median object's side, and the least for a small one.
_ORIENTED_SIDES, _UPRIGHT_SIDES = (25, 11), (32, 16)
_LARGEST_SCALE = 2
#: Clifford R-CNN's first stage tells objects apart if their centres are this many pixels apart.
_LEAST_GAP = 20
#: A pyramid level suits objects whose side is this many strides, give or take a factor of root 2.
_SIDE_IN_STRIDES = 4
_SMALLEST_WINDOW, _LARGEST_WINDOW = 96, 384
_LARGE_IMAGE = 1_000_000
#: A batch holds about this many pixels.
_BATCH_PIXELS = dict(cpu=6 * 160**2, gpu=32 * 160**2)
#: Clifford R-CNN's second stage trains on one box for this many pixels.
_PIXELS_PER_ROI = 3200
#: An object is thin if it is this many times as long as it is wide.
_THIN = 3
_IGNORED = dict(
    none="nothing",
    light="white balance, exposure and contrast",
    hue="a shift of all hues",
    both="the light and a shift of all hues",
)


@dataclass(frozen=True)
class Choices:
    oriented: bool
    grey: bool
    #: What the detector ignores: ``"none"``, ``"light"``, ``"hue"`` or ``"both"``.
    color: str
    #: Whether training shows some images in grey, and others with their hues moved.
    recolours: bool
    #: Whether training inverts some images.
    invert: bool
    scale: float
    #: If set, each image is resized to this longest side, and ``scale`` is that of the median one.
    longest_side: int | None
    window: int
    strides: tuple[int, ...]
    #: Height over width of the upright detector's anchors.
    ratios: list[float]
    cut: str
    on_gpu: bool
    batch_size: int
    #: How many boxes of a window Clifford R-CNN's second stage trains on, and how often it refines.
    rois: int
    passes: int
    #: Whether resized images are kept on disk, because decoding and shrinking them takes long.
    caches_images: bool
    #: For ``predict``, in the image's own pixels.
    tile: int
    overlap: int
    #: What was chosen and why, by topic.
    reasons: dict[str, str]


def choose(
    data: Fingerprint, oriented: bool, heading: bool, on_gpu: bool, color: str | None = None
) -> Choices:
    why: dict[str, str] = {}
    color, why["colour"] = _colour(data, oriented, color)
    recolours = color == "light" and not (data.is_grey or data.color_pairs)
    why["colour"] += "; training varies the hues, which tell no classes apart" * recolours
    scale, longest_side, why["scale"] = _scale(data, oriented)
    scales = longest_side / data.frames if longest_side else scale
    sides, lengths = data.sides * scales, data.lengths * scales
    frame = longest_side or np.median(data.image_sizes.max(axis=1)) * scale
    window, why["window"] = _window(lengths, frame)
    strides, why["levels"] = _strides(sides)
    cut, why["cut objects"] = _cut(data, oriented, heading)
    pixels = _BATCH_PIXELS["gpu" if on_gpu else "cpu"]
    batch_size = max(round(pixels / max(window, 128) ** 2), 2)
    why["batch"] = f"{batch_size} windows, which suits a {'GPU' if on_gpu else 'CPU'}"
    passes, refining = _passes(data)
    why |= dict(refining=refining) if oriented else {}

    # An object is found whole if it fits into the overlap, and a training image is one tile.
    overlap = _round_up(1.2 * np.percentile(data.lengths, 99.5), 32)
    tile = max(_round_up(1024 / scale, 32), 3 * overlap)
    shapes = np.percentile(data.boxes[:, 3] / data.boxes[:, 2], [10, 50, 90])
    return Choices(
        oriented=oriented,
        grey=data.is_grey and oriented,
        color=color,
        recolours=recolours,
        invert=data.is_grey and data.has_both_polarities,
        scale=scale,
        longest_side=longest_side,
        window=window,
        strides=strides,
        ratios=[round(float(ratio), 2) for ratio in shapes.clip(0.1, 10)],
        cut=cut,
        on_gpu=on_gpu,
        batch_size=batch_size,
        rois=round(max(window, 128) ** 2 / _PIXELS_PER_ROI),
        passes=passes,
        caches_images=bool(scale < 1 or data.image_sizes.prod(axis=1).mean() > _LARGE_IMAGE),
        tile=tile,
        overlap=overlap,
        reasons=why,
    )


def _colour(data: Fingerprint, oriented: bool, asked: str | None) -> tuple[str, str]:
    inverted = ", at times inverted: objects come dark and bright" * data.has_both_polarities
    channels = f"grey, as the images are{inverted}" if data.is_grey else "RGB"
    if asked in ("hue", "both") and data.is_grey:
        raise InputError(f"--color {asked} needs colour images, and these are grey")
    if not asked and (data.is_grey or oriented):
        return "none", channels if data.is_grey else "RGB, as the images are"
    if not asked and data.light_pairs:
        first, second = data.light_pairs[0]
        return "none", f"RGB as it is, since colour alone may tell {first!r} from {second!r}"
    return asked or "light", f"{channels}, ignoring {_IGNORED[asked or 'light']}"


def _scale(data: Fingerprint, oriented: bool) -> tuple[float, int | None, str]:
    """As small as the objects allow, since the cost grows with the pixels."""
    frame = float(np.median(data.frames))
    follows_frame = _objects_follow_frame(data, oriented)
    zoom = frame / data.frames if follows_frame else 1
    small, median = np.percentile(data.sides * zoom, [10, 50])
    typical, least = _ORIENTED_SIDES if oriented else _UPRIGHT_SIDES
    scale = max(min(typical / median, 1), min(least / small, _LARGEST_SCALE))
    gap = max(float(np.median(data.gaps * zoom)), _LEAST_GAP / _LARGEST_SCALE)
    is_crowded = oriented and scale * gap < _LEAST_GAP
    scale = float(f"{_LEAST_GAP / gap if is_crowded else scale:.2g}")
    result = (
        f"the median object's centre and its neighbour's are apart by {gap * scale:.0f}"
        if is_crowded
        else f"the median object has a side of {median * scale:.0f} and a small one "
        f"{small * scale:.0f}"
    )
    if not follows_frame:
        return scale, None, f"{scale:g}, so that {result} pixels"
    side = max(round(scale * frame / 16), 4) * 16
    return side / frame, side, f"each image to {side} pixels, as objects grow with it; {result}"


def _objects_follow_frame(data: Fingerprint, oriented: bool) -> bool:
    """In photographs a larger image has larger objects. From above, it has more of them."""
    frames, sides = np.log(data.frames), np.log(data.sides)
    if np.ptp(np.percentile(frames, [10, 90])) > math.log(1.5):
        return bool(np.polyfit(frames, sides, 1)[0] > 0.5)
    small, large = np.percentile(data.sides / data.frames, [10, 90])
    return not oriented and large > max(1 / 3, 4 * small)


def _window(lengths: np.ndarray, frame: float) -> tuple[int, str]:
    median, long = np.percentile(lengths, [50, 95])
    side = _round_up(min(max(3 * median, long, 128 + 32 * (median > 32)), frame), 16)
    side = min(max(side, _SMALLEST_WINDOW), _LARGEST_WINDOW)
    return side, f"{side} pixels, to hold a long object ({long:.0f} pixels) and its surroundings"


def _strides(sides: np.ndarray) -> tuple[tuple[int, ...], str]:
    large = np.percentile(sides, 97)
    coarsest = np.clip(round(math.log2(large / _SIDE_IN_STRIDES)), 4, 6)
    strides = tuple(2**level for level in range(3, int(coarsest) + 1))
    return strides, f"strides {strides}, for objects with sides of up to {large:.0f} pixels"


def _cut(data: Fingerprint, oriented: bool, heading: bool) -> tuple[str, str]:
    if not oriented or (data.cuts_upright and not heading):
        return "upright", "get the upright box of what is in view, as on the images' edges"
    return "whole", "keep their whole box while their centre is in view"


def _passes(data: Fingerprint) -> tuple[int, str]:
    """A thin box must be nearly exact to overlap its object, and each pass gets it nearer."""
    if np.percentile(data.lengths**2 / data.sides**2, 75) > _THIN:
        return 4, "4 passes, as many objects are thin"
    return 2, "2 passes, as few objects are thin"


def _round_up(value: float, step: int) -> int:
    return math.ceil(value / step) * step
