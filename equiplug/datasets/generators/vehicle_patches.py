"""Patches on vehicles and on background, from a set in DOTA's layout (Georgiou's Section 5.5.5)."""

import math
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import Image

from ..formats.dota import OrientedBox, oriented_boxes
from ..formats.folder import read_labels
from ..formats.images import image_size, read_image
from ..formats.patches import Patches, turn_patch

CLASSES = ("background", "vehicle")
#: A patch is cut large enough to be turned, and the network sees its middle.
CUT, SEEN = 76, 48
#: An image's detections, as rows of (x, y, score).
Detect = Callable[[Path], np.ndarray]


class Scene(NamedTuple):
    image: Path
    vehicles: list[OrientedBox]


class Spot(NamedTuple):
    scene: int
    x: float
    y: float
    #: That of the vehicle's long side, or NaN for background.
    angle: float = math.nan


def read_scenes(source: Path, classes: Sequence[str] | None) -> dict[str, list[Scene]]:
    """``train`` and ``test``, from ``train`` and ``val``. Without ``classes`` all are vehicles."""
    wanted = {name.casefold() for name in classes or ()}
    splits, seen = {}, set()
    for name, folder in dict(train="train", test="val").items():
        splits[name] = scenes = list[Scene]()
        folders = [source / folder / "annfiles", source / folder / "labelTxt"]
        labels = next(filter(Path.is_dir, folders), folders[0])
        for image in read_labels(labels, source / folder / "images").images:
            boxes = oriented_boxes(image)
            seen |= {box.name.casefold() for box in boxes}
            kept = [box for box in boxes if not wanted or box.name.casefold() in wanted]
            scenes.append(Scene(image.path, kept))
    if missing := wanted - seen:
        raise ValueError(f"{source} has no class {min(missing)!r}, only {sorted(seen)}")
    for name, scenes in splits.items():
        if not vehicle_spots(scenes):
            raise ValueError(f"{source} has no vehicle to {name} on that is not marked difficult")
    return splits


def median_length(scenes: Sequence[Scene]) -> float:
    return float(np.median([max(box.w, box.h) for scene in scenes for box in scene.vehicles]))


def vehicle_spots(scenes: Sequence[Scene]) -> list[Spot]:
    return [
        Spot(index, box.cx, box.cy, (box.angle + (box.h > box.w) * math.pi / 2) % math.pi)
        for index, scene in enumerate(scenes)
        for box in scene.vehicles
        if not box.difficult
    ]


def false_alarms(scenes: Sequence[Scene], detect: Detect, scale: float) -> list[Spot]:
    """The detections that show no vehicle, most confident first."""
    alarms = []
    for index, scene in enumerate(scenes):
        kept: list[tuple[float, float]] = []
        for x, y, score in sorted(detect(scene.image).tolist(), key=lambda row: -row[2]):
            repeated = any(math.dist((x, y), other) * scale < SEEN / 6 for other in kept)
            if not repeated and _is_clear(scene, x, y, scale):
                kept.append((x, y))
                alarms.append((score, Spot(index, x, y)))
    return [spot for _, spot in sorted(alarms, key=lambda alarm: -alarm[0])]


def random_background(
    scenes: Sequence[Scene], count: int, scale: float, rng: np.random.Generator
) -> Iterator[Spot]:
    sizes = []
    for scene in scenes if count else ():
        sizes.append(image_size(scene.image))
    for _ in range(count):
        for _ in range(1000):
            index = int(rng.integers(len(scenes)))
            x, y = rng.uniform(0, sizes[index])
            if _is_clear(scenes[index], x, y, scale):
                break
        else:
            raise ValueError(f"the images in {scenes[0].image.parent} show too little background")
        yield Spot(index, x, y)


def _is_clear(scene: Scene, x: float, y: float, scale: float) -> bool:
    return all(box.distance(x, y) * scale > SEEN / 2 for box in scene.vehicles)


def cut_patches(
    scenes: Sequence[Scene], spots: Sequence[Spot], scale: float, rng: np.random.Generator
) -> Patches:
    """``CUT`` pixels around each spot, in random order. Beyond an image its edge is repeated."""
    spots = [spots[i] for i in rng.permutation(len(spots))]
    images = np.empty((len(spots), CUT, CUT, 3), np.uint8)
    steps, opened = np.arange(CUT) - CUT // 2, None
    for place, spot in sorted(enumerate(spots), key=lambda pair: pair[1].scene):
        if spot.scene != opened:
            picture, opened = (
                Image.fromarray(read_image(scenes[spot.scene].image)[..., ::-1]),
                spot.scene,
            )
            size = [max(round(side * scale), 1) for side in picture.size]
            pixels = np.asarray(picture.resize((size[0], size[1]), Image.Resampling.BICUBIC))
        rows = (round(spot.y * size[1] / picture.height) + steps).clip(0, size[1] - 1)
        columns = (round(spot.x * size[0] / picture.width) + steps).clip(0, size[0] - 1)
        images[place] = pixels[np.ix_(rows, columns)]
    angles = np.array([spot.angle for spot in spots])
    return Patches(images, np.isfinite(angles).astype(np.uint8), angles, CLASSES, math.pi)


def turn_once(patches: Patches, rng: np.random.Generator) -> Patches:
    """As the network sees them, so that every model is tested on the same turns."""
    turns = rng.uniform(0, 2 * math.pi, len(patches.angles))
    images = [turn_patch(*pair, SEEN) for pair in zip(patches.images, turns, strict=True)]
    return patches._replace(images=np.stack(images), angles=(patches.angles + turns) % math.pi)
