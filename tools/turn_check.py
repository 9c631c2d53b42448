"""Counts the detections that turn with the image: turn_check.py CONFIG CHECKPOINT INPUT..."""

import argparse
from pathlib import Path

import numpy as np

from equiplug.apis.inputs import list_images
from equiplug.apis.tiling import detect_by_tiles
from equiplug.cli import config
from equiplug.evaluation.turn_agreement import MIN_IOU, SCORE_TOLERANCE, turn_agreement


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("config")
    parser.add_argument("checkpoint")
    parser.add_argument("inputs", nargs="+", type=Path)
    parser.add_argument("--count", type=int, default=30, help="how many images")
    args = parser.parse_args()
    detector = config.load_detector(config.read(args.config), args.checkpoint, score_thr=0.05)
    paths, rng = list_images(args.inputs), np.random.default_rng(0)
    images = [detector.read(path) for path in paths[:: max(len(paths) // args.count, 1)]]
    sizes = [rng.integers(np.array(x.shape[:2]) * 2 // 3, x.shape[:2]) for x in images]
    cropped = [x[:height, :width].copy() for x, (height, width) in zip(images, sizes, strict=True)]

    def singly(batch):
        return [detector(image) for image in batch]

    def in_fours(batch):
        return [
            found for i in range(0, len(batch), 4) for found in detector.batch(batch[i : i + 4])
        ]

    def tiled(batch):
        return [detect_by_tiles(detector, image, tile=384, overlap=160) for image in batch]

    print(f"Detections that a quarter turn keeps to IoU {MIN_IOU} and {SCORE_TOLERANCE} in score:")
    for name, detect, batch in [
        ("whole images", singly, images),
        ("random sizes", singly, cropped),
        ("random sizes in batches of 4", in_fours, cropped),
        ("tiles of 384", tiled, images),
    ]:
        kept, total = turn_agreement(detect, batch, detector.heading)
        print(f"{name}: {kept} of {total}", flush=True)


if __name__ == "__main__":
    main()
