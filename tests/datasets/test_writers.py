"""What ``write_detections`` writes, ``read_folder`` reads back."""

import csv
import json
import shutil

import numpy as np
import pytest
from PIL import Image

from equiplug.datasets.formats.folder import read_folder
from equiplug.datasets.formats.writers import FORMATS, ImageDetections, write_detections
from equiplug.errors import InputError
from equiplug.structures.boxes import to_quads

CLASSES = ("small car", "=1+1", "no", "7", '50% é, "b"', "'@home", "unseen")
ORIENTED = np.array([[8 + 9 * i, 20, 21, 8, i - 2.8] for i in range(6)], np.float32)
UPRIGHT = np.array([[9 * i, 3.25, 9 * i + 7, 30] for i in range(6)], np.float32)


def detections(folder, boxes):
    """Two folders each have an a.png, and the last image has no objects."""
    results = []
    for name, file, count in [
        ("a", "a.png", 6),
        ("a_2", "day/a.png", 2),
        ("-é b.1", "-é b.1.JPG", 0),
    ]:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        Image.new("RGB", (64, 48), count).save(folder / file)
        scores, labels = np.full(count, 0.75, np.float32), np.arange(count)
        results.append(
            ImageDetections(name, folder / file, (64, 48), boxes[:count], scores, labels)
        )
    return results


def assert_reads_back(root, results, paths):
    folder = read_folder(root)
    assert folder.classes == CLASSES
    assert folder.oriented == results[0].oriented
    images = {image.path: image for image in folder.images}
    assert images.keys() == set(paths)
    for result, path in zip(results, paths, strict=True):
        image = images[path]
        assert image.names == CLASSES[: len(result.boxes)]
        if result.oriented:
            np.testing.assert_allclose(image.quads, to_quads(result.boxes), atol=0.01)
        else:
            np.testing.assert_allclose(image.upright_boxes(), result.boxes, atol=0.01)


@pytest.mark.parametrize("boxes", [ORIENTED, UPRIGHT], ids=["oriented", "upright"])
@pytest.mark.parametrize("format", FORMATS)
def test_round_trip(format, boxes, tmp_path):
    results, out = detections(tmp_path / "photos", boxes), tmp_path / "out"
    written = write_detections(out, format, CLASSES, results)
    assert set(written) == {path for path in out.rglob("*") if path.is_file()}
    assert_reads_back(out, results, [result.path for result in results])

    # A picture of the detections is not the image, though it has its name.
    Image.effect_noise((64, 48), 50).save(out / "a.png")
    assert_reads_back(out, results, [result.path for result in results])

    beside = tmp_path / "beside"
    beside.mkdir()
    for path in written:
        shutil.copy(path, beside)
    copies = [beside / result.file_name for result in results]
    for result, copy in zip(results, copies, strict=True):
        shutil.copy(result.path, copy)
    assert_reads_back(beside, results, copies)
    shutil.rmtree(tmp_path / "photos")
    assert_reads_back(beside, results, copies)


def test_no_cell_is_a_formula(tmp_path):
    write_detections(tmp_path, "csv", CLASSES, detections(tmp_path, ORIENTED))
    with (tmp_path / "detections.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = list(csv.DictReader(file))
    assert (rows[1]["class"], rows[1]["score"]) == ("'=1+1", "0.7500")
    assert float(rows[1]["degrees"]) == pytest.approx(np.degrees(-1.8), abs=0.01)
    assert (rows[-1]["filename"], rows[-1]["class"]) == ("'-é b.1.JPG", "")


def test_other_tools_see_an_oriented_box_as_a_polygon_in_its_upright_box(tmp_path):
    write_detections(tmp_path, "coco", CLASSES, detections(tmp_path, ORIENTED))
    entry = json.loads((tmp_path / "annotations.json").read_text())["annotations"][0]
    corners = np.reshape(entry["segmentation"], (4, 2))
    assert entry["bbox"] == pytest.approx([*corners.min(0), *np.ptp(corners, axis=0)], abs=0.02)
    assert (entry["area"], entry["score"]) == (21 * 8, 0.75)


def test_boxes_that_are_no_labels_are_left_out(tmp_path):
    boxes = UPRIGHT.copy()
    boxes[0], boxes[1] = (70, 0, 80, 9), (5, 5, 5, 9)
    write_detections(tmp_path / "out", "dota", CLASSES, detections(tmp_path, boxes)[:1])
    assert read_folder(tmp_path / "out").images[0].names == CLASSES[2:6]


def test_refusals(tmp_path):
    results = detections(tmp_path, UPRIGHT)
    with pytest.raises(InputError, match="dota, yolo, coco, csv, not 'voc'"):
        write_detections(tmp_path / "out", "voc", CLASSES, results)
    with pytest.raises(ValueError, match="a name of its own"):
        write_detections(tmp_path / "out", "dota", CLASSES, results * 2)
    assert not (tmp_path / "out").exists()
