"""Runs a predictor on files, and writes the results into a folder without harm to other files."""

import io
import itertools
import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack
from functools import partial
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from tqdm import tqdm

from ..datasets.formats.files import OUTPUT_MARK
from ..datasets.formats.images import read_image
from ..datasets.formats.writers import ImageDetections, write_detections
from ..errors import InputError
from ..staging import check_replaceable, write_bytes, write_text, write_whole
from .inputs import PICTURE_COMMENT, VIDEO_ENDING, is_our_picture, is_video, output_stems
from .predictor import Predictor, Result
from .rasters import GEOJSON_GENERATOR, is_georeferenced, open_raster
from .videos import Video, video_writer

PREDICTIONS, PARTIAL_PREDICTIONS = "predictions.json", "predictions.partial.json"
_show_tiles = partial(tqdm, unit="tile", leave=False, disable=None)


def write_picture(path: Path, picture: np.ndarray) -> None:
    """Writes BGR pixels as a JPEG file that is marked as ours."""
    file = io.BytesIO()
    image = Image.fromarray(picture[..., ::-1])
    image.save(file, "JPEG", quality=92, subsampling=0, comment=PICTURE_COMMENT)
    write_bytes(path, file.getvalue())


class OutputFolder:
    """The results of one run. Making it refuses a folder in which they would replace other files.

    Args:
        formats: The label formats to write besides ``predictions.json``, each in a subfolder.
    """

    def __init__(
        self, folder: Path, inputs: Sequence[Path], pictures: bool, formats: Sequence[str]
    ) -> None:
        self.folder, self._pictures, self._formats = folder, pictures, formats
        self._stems = dict(zip(inputs, output_stems(inputs), strict=True))
        self._predictions: dict[str, list[dict]] = {}
        self._labels: list[ImageDetections] = []
        #: Why each input that failed did so.
        self.failures: list[str] = []
        #: How many images the predictor took at a scale that may not suit them.
        self.other_sizes = 0
        self._earlier = self._read_earlier()
        for path, stem in self._stems.items():
            if path.resolve().parent == folder.resolve():
                raise InputError(f"{folder} holds an input, {path}; choose another --out")
            picture, geojson = folder / f"{stem}.jpg", folder / f"{stem}.geojson"
            if pictures and picture.exists() and not is_our_picture(picture):
                raise InputError(f"a picture would replace {picture}; choose another --out")
            if geojson.exists() and GEOJSON_GENERATOR.encode() not in geojson.read_bytes():
                raise InputError(f"the detections would replace {geojson}; choose another --out")
        for name in formats:
            check_replaceable(folder / name, overwrite=True)

    def predict(self, predictor: Predictor) -> str:
        """Goes on past an input that fails, and keeps what was done if it is interrupted.

        One other thread draws the image before and decodes the next, beside the network if it can.
        """
        self.folder.mkdir(parents=True, exist_ok=True)
        (self.folder / OUTPUT_MARK).touch()
        finished, grey = False, predictor.detector.grey
        overlaps = _has_spare_core(predictor)
        try:
            with ThreadPoolExecutor(1) as self._helper:
                self._drawing: Future = self._helper.submit(lambda: None)
                jobs = (self._helper.submit(self._decode, path, grey) for path in self._stems)
                ahead = itertools.pairwise(itertools.chain(jobs, [self._drawing]))
                for path in tqdm(self._stems, unit="file", disable=None):
                    decoded, latest = next(ahead)
                    if not overlaps:  # The helper would only hold up torch's threads.
                        wait([latest, self._drawing])
                    self._try_file(predictor, path, decoded)
                self._drawing.result()
            finished = not self.failures
        finally:
            written = self._write(predictor.classes, finished)
        objects = sum(map(len, self._predictions.values()))
        return f"Found {objects} objects in {len(self._predictions)} images; wrote {written}"

    def _decode(self, path: Path, grey: bool) -> tuple[np.ndarray, np.ndarray] | None:
        """The network's pixels and those to draw on. Videos and rasters are read in parts."""
        if is_video(path) or is_georeferenced(path):
            return None
        pixels = read_image(path, grey)
        return pixels, read_image(path) if grey and self._pictures else pixels

    def _try_file(self, predictor: Predictor, path: Path, decoded: Future) -> None:
        try:
            for key, name, size, result in self._predict_file(predictor, path, decoded.result()):
                self._add(key, ImageDetections(name, path, size, *_arrays(result)), result)
                self.other_sizes += predictor.is_unusual_size(max(size))
        except InputError as error:
            self.failures.append(str(error) if str(path) in str(error) else f"{path}: {error}")

    def _predict_file(
        self, predictor: Predictor, path: Path, decoded: tuple[np.ndarray, np.ndarray] | None
    ) -> Iterator[tuple[str, str, tuple[int, int], Result]]:
        """For the image or each frame: its key in the predictions, its name, size and result."""
        stem = self._stems[path]
        if is_video(path):
            video = Video(path)
            with ExitStack() as stack:
                if self._pictures:
                    drawn = self.folder / f"{stem}{VIDEO_ENDING}"
                    add_frame = stack.enter_context(video_writer(drawn, video.rate))
                frames = tqdm(video, total=video.length, unit="frame", leave=False, disable=None)
                for number, frame in enumerate(frames):
                    result = predictor(frame)
                    if self._pictures:
                        add_frame(result.draw(frame))
                    yield f"{path}#{number:06d}", f"{stem}_{number:06d}", frame.shape[1::-1], result
        elif decoded is None:
            with open_raster(path, predictor.detector.grey) as raster:
                result = predictor.detect(raster, _show_tiles)
                yield str(path), stem, raster.shape[::-1], result
                write_text(self.folder / f"{stem}.geojson", json.dumps(raster.geojson(result)))
                if self._pictures:
                    self._draw(stem, result, *raster.picture())
        else:
            pixels, picture = decoded
            result = predictor.detect(pixels, _show_tiles)
            yield str(path), stem, pixels.shape[1::-1], result
            if self._pictures:
                self._draw(stem, result, picture)

    def _draw(self, stem: str, result: Result, picture: np.ndarray, scale: float = 1) -> None:
        """Waits for the picture before, which raises its error and bounds the memory."""
        self._drawing.result()
        path = self.folder / f"{stem}.jpg"
        self._drawing = self._helper.submit(
            lambda: write_picture(path, result.draw(picture, scale))
        )

    def _add(self, key: str, labels: ImageDetections, result: Result) -> None:
        rows = zip(result.names, result.scores.tolist(), result.boxes.tolist(), strict=True)
        self._predictions[key] = [dict(label=n, score=s, box=box) for n, s, box in rows]
        self._labels.append(labels)

    def _read_earlier(self) -> set[str]:
        """The images of an earlier run."""
        path = self.folder / PREDICTIONS
        if not path.exists():
            return set()
        try:
            earlier = json.loads(path.read_bytes())
            if all("box" in row for rows in earlier.values() for row in rows):
                return set(earlier)
        except (ValueError, AttributeError, TypeError):
            pass
        raise InputError(f"the detections would replace {path}; choose another --out")

    def _write(self, classes: Sequence[str], finished: bool) -> str:
        """An unfinished run replaces no result that has an image which its own lacks."""
        if not self._predictions:
            return "nothing"
        if not finished and self._earlier - self._predictions.keys():
            write_text(self.folder / PARTIAL_PREDICTIONS, json.dumps(self._predictions))
            return f"{self.folder / PARTIAL_PREDICTIONS}, and kept the earlier {PREDICTIONS}"
        write_text(self.folder / PREDICTIONS, json.dumps(self._predictions))
        (self.folder / PARTIAL_PREDICTIONS).unlink(missing_ok=True)
        for name in self._formats:
            write_whole(self.folder / name, partial(self._write_labels, name, classes), True)
        return ", ".join(str(self.folder / name) for name in (PREDICTIONS, *self._formats))

    def _write_labels(self, name: str, classes: Sequence[str], folder: Path) -> str:
        count = max((int(image.labels.max(initial=0)) + 1 for image in self._labels), default=1)
        write_detections(folder, name, classes or list(map(str, range(count))), self._labels)
        return "These images are model-labelled, by `equiplug predict`."


def _has_spare_core(predictor: Predictor) -> bool:
    on_cpu = next(predictor.detector.model.parameters()).is_cpu
    cores = getattr(os, "process_cpu_count", os.cpu_count)()  # Python 3.13 added the former.
    return not on_cpu or torch.get_num_threads() < (cores or 1)


def _arrays(result: Result) -> tuple[np.ndarray, ...]:
    return result.boxes, result.scores, result.labels
