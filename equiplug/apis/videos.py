"""Reads and writes the frames of a video, by OpenCV."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import cv2
import numpy as np

from ..errors import InputError

#: A container's count of its frames is an estimate, so only a clear shortfall is damage.
_LEAST_SHARE = 0.9
_DEFAULT_RATE = 25


class Video:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._capture = cv2.VideoCapture(str(path.resolve()), cv2.CAP_FFMPEG)
        self.rate = self._capture.get(cv2.CAP_PROP_FPS) or _DEFAULT_RATE
        self.length = max(int(self._capture.get(cv2.CAP_PROP_FRAME_COUNT)), 0)

    def __iter__(self) -> Iterator[np.ndarray]:
        """The frames in order, in BGR."""
        count = 0
        while (frame := self._capture.read()[1]) is not None:
            count += 1
            yield frame
        self._capture.release()
        if not count:
            raise InputError(f"{self._path} is not a readable video")
        if count < _LEAST_SHARE * self.length:
            raise InputError(f"{self._path} is cut short: {count} of {self.length} frames decode")


@contextmanager
def video_writer(path: Path, rate: float) -> Iterator[Callable[[np.ndarray], None]]:
    """Gives a function that adds a frame. The MP4 file appears whole, or not at all."""
    partial, writer = path.with_name(f".partial-{path.name}"), cv2.VideoWriter()

    def add(frame: np.ndarray) -> None:
        if not writer.isOpened():
            codec, size = cv2.VideoWriter.fourcc(*"mp4v"), frame.shape[1::-1]
            if not writer.open(str(partial.resolve()), cv2.CAP_FFMPEG, codec, rate, size):
                raise InputError(f"OpenCV cannot write {path}; --no-pictures leaves it out")
        writer.write(frame)

    try:
        yield add
        writer.release()
        partial.replace(path)
    finally:
        writer.release()
        partial.unlink(missing_ok=True)
