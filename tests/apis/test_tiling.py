"""Where tiles lie, and what becomes of the objects on their seams."""

import itertools

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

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
