"""Tiling, and the inputs of ``equiplug predict``. test_cli.py runs it on trained detectors."""

import itertools

import cv2
import numpy as np
import pytest
from helpers import COLOR_CONFIG, refusal
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from equiplug.apis import inputs
from equiplug.apis.detector import Detections
from equiplug.apis.tiling import detect_by_tiles, spans


@given(st.integers(1, 3000), st.integers(64, 700), st.floats(0, 0.5))
def test_tiles_cover_overlap_and_are_symmetric(side, tile, share):
    overlap = int(share * tile)
    parts = [span.pixels for span in spans(side, tile, overlap)]
    assert (parts[0].start, parts[-1].stop) == (0, side)
    assert {part.stop - part.start for part in parts} == {min(side, tile)}
    assert all(a.stop - b.start >= overlap for a, b in itertools.pairwise(parts))
    assert [part.start for part in parts] == [side - part.stop for part in parts[::-1]]


@pytest.mark.parametrize("oriented", [False, True])
def test_an_object_on_a_seam_appears_once_and_whole(oriented):
    def blobs(pixels):
        x, y, w, h, _ = cv2.connectedComponentsWithStats(pixels)[2][1:].T.astype(np.float32)
        rows = (x + w / 2, y + h / 2, w, h, 0 * x) if oriented else (x, y, x + w, y + h)
        return Detections(np.stack(rows, axis=1), np.ones(len(x)), np.zeros(len(x), int))

    image = np.zeros((499, 640), np.uint8)
    for y in range(3, 470, 29):
        for x in range(y % 7, 610, 31):
            image[y : y + 20, x : x + 27] = 1
    found, whole = detect_by_tiles(blobs, image, tile=128, overlap=32), blobs(image)
    assert len(whole.boxes) > 300
    assert sorted(found.boxes.tolist()) == sorted(whole.boxes.tolist())


def test_folders_and_names(tmp_path):
    for name in ["b/a.PNG", "a.jpg", "a-1.png", ".hidden/c.png", "out/a.jpg", "notes.txt"]:
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    images = inputs.list_images([tmp_path / "a.jpg", tmp_path], exclude=tmp_path / "out")
    assert [str(path.relative_to(tmp_path)) for path in images] == ["a.jpg", "a-1.png", "b/a.PNG"]
    assert inputs.list_images([tmp_path / "b"], exclude=tmp_path) == images[2:]
    assert inputs.picture_names(images) == ["a-1-1.jpg", "a-1.jpg", "a-3.jpg"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("lost.png --out out", "no file or folder lost.png"),
        ("empty --out out", "empty holds no image"),
        ("text.png --out out", "text.png is not a readable image"),
        ("huge.png --out out", "200 x 200 pixels, and the limits are 10,000"),
        ("a.png --out .", "holds an input"),
        ("a.png --out photos", "would replace photos/a.jpg"),
        ("a.png --out out --tile 100 --overlap 60", "at most half"),
        ("a.png --out out", "checkpoint lost.pth is not a file"),
    ],
)
def test_wrong_usage_is_explained(arguments, message, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("equiplug.datasets.formats.images.MAX_PIXELS", 10_000)
    for folder in ("empty", "photos"):
        (tmp_path / folder).mkdir()
    for name, side in {"a.png": 8, "photos/a.jpg": 8, "huge.png": 200}.items():
        Image.new("L", (side, side)).save(name)
    (tmp_path / "text.png").write_text("not an image")
    assert message in refusal(capsys, "predict", COLOR_CONFIG, "lost.pth", *arguments.split())
    assert not (tmp_path / "out").exists()
