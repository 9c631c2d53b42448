"""Generated thermal-like scenes of vehicles at any angle, for runs that need no download."""

import math
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw

from ..formats.dota import OrientedBox, write_labels

SIZE = 160
IMAGES = {"train": 256, "val": 48}
_OVERSAMPLING = 4


def draw_scene(rng: np.random.Generator) -> tuple[Image.Image, list[OrientedBox]]:
    """Uneven ground with round clutter, and up to six vehicles that do not overlap.

    A dark windscreen marks each one's front.
    """
    ground = Image.fromarray(rng.uniform(30, 110, (6, 6)).astype(np.uint8))
    canvas = ground.resize((SIZE * _OVERSAMPLING,) * 2, Image.Resampling.BICUBIC)
    draw = ImageDraw.Draw(canvas)
    for x, y, diameter in rng.uniform((0, 0, 4), (SIZE, SIZE, 16), (5, 3)) * _OVERSAMPLING:
        draw.ellipse((x, y, x + diameter, y + diameter), fill=int(rng.integers(20, 230)))

    def fill(box: OrientedBox, level: float) -> None:
        corners = [(x * _OVERSAMPLING, y * _OVERSAMPLING) for x, y in box.corners()]
        draw.polygon(corners, fill=int(level))

    boxes: list[OrientedBox] = []
    for _ in range(6):
        cx, cy, length, aspect, angle = rng.uniform(
            (16, 16, 20, 2.0, -math.pi), (SIZE - 16, SIZE - 16, 32, 2.6, math.pi)
        )
        if all(math.hypot(cx - b.cx, cy - b.cy) > 0.55 * (length + b.w) for b in boxes):
            body = OrientedBox("vehicle", cx, cy, length, length / aspect, angle)
            level = rng.uniform(150, 240)
            fill(body, level)
            ahead = 0.2 * length
            x, y = cx + ahead * math.cos(angle), cy + ahead * math.sin(angle)
            windscreen = body._replace(cx=x, cy=y, w=0.15 * length, h=0.8 * body.h)
            fill(windscreen, level / 2)
            boxes.append(body)
    pixels = np.asarray(canvas.reduce(_OVERSAMPLING)) + rng.normal(0, 4, (SIZE, SIZE))
    return Image.fromarray(pixels.clip(0, 255).astype(np.uint8)), boxes


def write_scenes(folder: Path, rng: np.random.Generator) -> None:
    """Writes ``train`` and ``val`` in DOTA's layout."""
    for split, count in IMAGES.items():
        for index in range(count):
            image, boxes = draw_scene(rng)
            image.save(write_labels(folder / split, f"{index:06d}.png", boxes))
