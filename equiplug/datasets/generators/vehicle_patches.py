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
from ..formats.patches import Patches, rotate_patch

CLASSES = ("background", "vehicle")
#: A patch is large enough to be rotated, and the network sees its middle.
PATCH_SIZE, INPUT_SIZE = 76, 48
#: An image's detections, as rows of (x, y, score).
Detect = Callable[[Path], np.ndarray]


class Scene(NamedTuple):
    image: Path
    vehicles: list[OrientedBox]


class PatchCentre(NamedTuple):
    scene: int
    x: float
    y: float
    #: The angle of the vehicle's long side, or NaN for background.
    angle: float = math.nan


def read_scenes(source: Path, classes: Sequence[str] | None) -> dict[str, list[Scene]]:
    """The source's val becomes the test set. Without ``classes``, every object is a vehicle."""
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
        if not vehicle_centres(scenes):
            raise ValueError(f"{source} has no vehicle to {name} on that is not marked difficult")
    return splits


def median_length(scenes: Sequence[Scene]) -> float:
    return float(np.median([max(box.w, box.h) for scene in scenes for box in scene.vehicles]))


def vehicle_centres(scenes: Sequence[Scene]) -> list[PatchCentre]:
    return [
        PatchCentre(index, box.cx, box.cy, (box.angle + (box.h > box.w) * math.pi / 2) % math.pi)
        for index, scene in enumerate(scenes)
        for box in scene.vehicles
        if not box.difficult
    ]


def hard_negatives(scenes: Sequence[Scene], detect: Detect, scale: float) -> list[PatchCentre]:
    """The detections that show no vehicle, most confident first."""
    negatives = []
    for index, scene in enumerate(scenes):
        kept: list[tuple[float, float]] = []
        for x, y, score in sorted(detect(scene.image).tolist(), key=lambda row: -row[2]):
            repeated = any(math.dist((x, y), other) * scale < INPUT_SIZE / 6 for other in kept)
            if not repeated and _is_background(scene, x, y, scale):
                kept.append((x, y))
                negatives.append((score, PatchCentre(index, x, y)))
    return [centre for _, centre in sorted(negatives, key=lambda pair: -pair[0])]


def random_negatives(
    scenes: Sequence[Scene], count: int, scale: float, rng: np.random.Generator
) -> Iterator[PatchCentre]:
    sizes = [image_size(scene.image) for scene in scenes]
    for _ in range(count):
        for _ in range(1000):
            index = int(rng.integers(len(scenes)))
            x, y = rng.uniform(0, sizes[index])
            if _is_background(scenes[index], x, y, scale):
                break
        else:
            raise ValueError(f"the images in {scenes[0].image.parent} show too little background")
        yield PatchCentre(index, x, y)


def _is_background(scene: Scene, x: float, y: float, scale: float) -> bool:
    return all(box.distance(x, y) * scale > INPUT_SIZE / 2 for box in scene.vehicles)


def cut_patches(
    scenes: Sequence[Scene], centres: Sequence[PatchCentre], scale: float, rng: np.random.Generator
) -> Patches:
    """A patch around each centre, in random order. Beyond an image its edge is repeated."""
    centres = [centres[i] for i in rng.permutation(len(centres))]
    images = np.empty((len(centres), PATCH_SIZE, PATCH_SIZE, 3), np.uint8)
    steps, opened = np.arange(PATCH_SIZE) - PATCH_SIZE // 2, None
    for place, centre in sorted(enumerate(centres), key=lambda pair: pair[1].scene):
        if centre.scene != opened:
            opened = centre.scene
            picture = Image.fromarray(read_image(scenes[opened].image)[..., ::-1])
            size = [max(round(side * scale), 1) for side in picture.size]
            pixels = np.asarray(picture.resize((size[0], size[1]), Image.Resampling.BICUBIC))
        rows = (round(centre.y * size[1] / picture.height) + steps).clip(0, size[1] - 1)
        columns = (round(centre.x * size[0] / picture.width) + steps).clip(0, size[0] - 1)
        images[place] = pixels[np.ix_(rows, columns)]
    angles = np.array([centre.angle for centre in centres])
    return Patches(images, np.isfinite(angles).astype(np.uint8), angles, CLASSES, math.pi)


def rotate_for_testing(patches: Patches, rng: np.random.Generator) -> Patches:
    """Rotates and crops each patch once, so that all models are tested on the same angles."""
    rotations = rng.uniform(0, 2 * math.pi, len(patches.angles))
    images = [
        rotate_patch(*pair, INPUT_SIZE) for pair in zip(patches.images, rotations, strict=True)
    ]
    return patches._replace(images=np.stack(images), angles=(patches.angles + rotations) % math.pi)
