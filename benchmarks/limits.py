"""Peak memory on crowded tiles and huge images: limits.py CHECKPOINT IMAGE

The checkpoint is the flagship's, and the image is repeated to fill the huge ones.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

from equiplug.datasets.formats.dota import OrientedBox, write_labels


def measure(name: str, *arguments: object) -> None:
    start = time.perf_counter()
    command = [sys.executable, "-m", "equiplug", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{' '.join(command)} failed")
    seconds, busy = time.perf_counter() - start, usage.ru_utime + usage.ru_stime
    print(f"| {name} | {usage.ru_maxrss / 2**20:.2f} | {seconds:.0f} | {busy:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkpoint")
    parser.add_argument("image")
    args = parser.parse_args()
    pixels, rng = cv2.imread(args.image), np.random.default_rng(0)

    def filled(side: int) -> np.ndarray:
        return np.tile(pixels, (side // len(pixels) + 1, side // pixels.shape[1] + 1, 1))[
            :side, :side
        ]

    print("| | peak (GiB) | seconds | core-seconds |\n|---|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        places = rng.uniform(0, [1024, 1024, np.pi], (2000, 3))
        boxes = [OrientedBox("small-vehicle", x, y, 24, 11, angle) for x, y, angle in places]
        cv2.imwrite(str(write_labels(folder / "train", "crowded.png", boxes)), filled(1024))
        options = [f"val_{part}=None" for part in ("cfg", "dataloader", "evaluator")]
        options += [
            f"train_dataloader.dataset.data_root={folder}",
            "train_dataloader.num_workers=0",
        ]
        options += ["train_cfg.max_epochs=2", "model.roi_head.pixel_net.init_cfg=None"]
        flags = "--work-dir", folder / "run", "--cfg-options", *options
        measure(
            "DOTA's config trains on 2,000 vehicles", "train", "clifford-rcnn_dota-vehicles", *flags
        )
        for side in (1000, 5000, 10000):
            cv2.imwrite(str(folder / "huge.jpg"), filled(side))
            files = args.checkpoint, folder / "huge.jpg", "--out", folder / "found"
            measure(f"predict on {side:,} x {side:,}", "predict", "clifford-rcnn_hit-uav", *files)


if __name__ == "__main__":
    main()
