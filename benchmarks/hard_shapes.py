"""Fits the oriented detector to rows of thin bars, and to squares, which have no long side."""

import argparse
import math
import sys
import tempfile
from pathlib import Path

import cv2
import numpy as np
from fitting import run

import equiplug
from equiplug.datasets.formats.dota import OrientedBox, write_labels
from equiplug.structures.boxes import angle_distance, to_quads

SIDE, TRAIN, VAL = 256, 100, 30


def bars(rng: np.random.Generator) -> np.ndarray:
    """Seven parallel bars, 3 pixels wide and 12 apart."""
    angle, length, centre = rng.uniform(0, math.pi), rng.uniform(35, 60), rng.uniform(70, 186, 2)
    across = np.array([-math.sin(angle), math.cos(angle)])
    return np.array([[*centre + 12 * i * across, length, 3, angle] for i in range(-3, 4)])


def squares(rng: np.random.Generator) -> np.ndarray:
    centres = np.array([[64, 64], [64, 192], [192, 64], [192, 192]]) + rng.uniform(-25, 25, (4, 2))
    sides = rng.uniform(20, 44, 4)
    return np.c_[centres, sides, sides, rng.uniform(0, math.pi, 4)]


def write(folder: Path, index: int, boxes: np.ndarray, rng: np.random.Generator) -> Path:
    """In DOTA's layout. The class is the shade, and middling shades could be of either class."""
    image, labels = rng.normal(60, 8, (SIDE, SIDE)).clip(0, 255).astype(np.uint8), []
    for box, quad in zip(boxes, to_quads(boxes), strict=True):
        is_pale = bool(rng.integers(2))
        shade = rng.uniform(130, 200) + 50 * is_pale
        cv2.fillConvexPoly(image, (16 * quad - 8).round().astype(np.int32), shade, cv2.LINE_AA, 4)
        labels.append(OrientedBox("pale" if is_pale else "dark", *box))
    path = write_labels(folder, f"{index}.png", labels)
    cv2.imwrite(str(path), image)
    return path


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", default="1", help="for each shape")
    minutes, rng = parser.parse_args().minutes, np.random.default_rng(0)
    for draw in (bars, squares):
        with tempfile.TemporaryDirectory() as name:
            data, out = Path(name, "data"), Path(name, "run")
            truths = [draw(rng) for _ in range(TRAIN + VAL)]
            folders = [data / "train"] * TRAIN + [data / "val"] * VAL
            paths = [write(folders[i], i, boxes, rng) for i, boxes in enumerate(truths)]
            run(sys.executable, "-m", "equiplug", "fit", data, "--out", out, "--minutes", minutes)
            results = equiplug.load(out / "model.safetensors", "cpu")(paths[TRAIN:])
        counts, errors = [], []
        for truth, found in zip(truths[TRAIN:], results, strict=True):
            near = np.linalg.norm(truth[:, None, :2] - found.boxes[:, :2], axis=2) < 3
            counts += near.sum(axis=1).tolist()
            errors += angle_distance(truth[:, 4:], found.boxes[:, 4], math.pi / 2)[near].tolist()
        twice, degrees = sum(count > 1 for count in counts), np.degrees(errors)
        print(
            f"Of {len(counts)} {draw.__name__}, {np.count_nonzero(counts)} are found and {twice} "
            f"reported twice. Modulo 90°, angles are off by {degrees.mean():.1f}° on average and "
            f"{degrees.max():.1f}° at most."
        )


if __name__ == "__main__":
    main()
