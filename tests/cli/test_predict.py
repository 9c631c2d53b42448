"""What ``equiplug predict`` reads and writes, with a detector whose right answer is known."""

import json
import os
import subprocess
import sys
import threading
from pathlib import Path

import cv2
import numpy as np
import pytest
import rasterio
import torch
from blobs import blob_config, squares
from helpers import refusal
from rasterio.warp import transform

from equiplug.apis import inputs, outputs, rasters
from equiplug.apis.predictor import Predictor, Result
from equiplug.apis.videos import Video
from equiplug.cli import main
from equiplug.datasets.formats.folder import read_folder
from equiplug.datasets.formats.images import read_image

PREDICT = ["predict", "blobs.py", "blobs.pth"]


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    blob_config().dump("blobs.py")
    weights = {"backbone.weight": torch.ones(1, 3, 1, 1), "backbone.bias": torch.ones(1)}
    torch.save(dict(state_dict=weights), "blobs.pth")
    Path("cam").mkdir()
    for name, count in dict(a=1, b=2, c=3).items():
        cv2.imwrite(f"cam/{name}.jpg", squares(1, count)[0])


def predict(arguments):
    main([*PREDICT, *arguments.split()])


def counts(path="out/predictions.json"):
    return {name: len(rows) for name, rows in json.loads(Path(path).read_text()).items()}


def test_folders_and_names(tmp_path):
    root = tmp_path / "root"
    for name in ["b/a.PNG", "a.jpg", "a-1.png", ".hidden/c.png", "notes.txt"]:
        (root / name).parent.mkdir(exist_ok=True, parents=True)
        (root / name).touch()
    (root / "b/loop").symlink_to(root)
    found, passed_over = inputs.list_inputs([root / "a.jpg", root])
    assert [str(path.relative_to(root)) for path in found] == ["a.jpg", "a-1.png", "b/a.PNG"]
    assert passed_over == {"of other kinds": [root / "notes.txt"]}
    assert inputs.output_stems(found) == ["a-1-1", "a-1", "a-3"]


def test_earlier_pictures_never_become_inputs(capsys):
    for out in ("cam/run1", "cam/run2", "cam/run1"):
        predict(f"cam --out {out}")
        assert counts(f"{out}/predictions.json") == {"cam/a.jpg": 1, "cam/b.jpg": 2, "cam/c.jpg": 3}
    assert "Passed over 6 files that an earlier run drew: cam/run1/a.jpg" in capsys.readouterr().out


def test_no_photograph_is_replaced_even_after_an_earlier_run(capsys):
    predict("cam --out cam/day2 --no-pictures")
    original = Path("cam/c.jpg").read_bytes()
    Path("cam/day2/a.jpg").write_bytes(original)
    assert "holds an input" in refusal(capsys, *PREDICT, "cam", "--out", "cam/day2")
    said = refusal(capsys, *PREDICT, "cam/a.jpg", "--out", "cam/day2")
    assert "would replace cam/day2/a.jpg" in said
    assert Path("cam/day2/a.jpg").read_bytes() == original


def test_a_bad_file_stops_nothing_and_replaces_no_complete_result(capsys):
    predict("cam --out out")
    complete = counts()
    Path("cam/b.jpg").write_bytes(Path("cam/b.jpg").read_bytes()[:300])
    for out in ("out", "new"):
        said = refusal(capsys, *PREDICT, "cam", "--out", out)
        assert "cam/b.jpg is not a readable image" in said
        assert "1 of 3 inputs failed" in said
    assert counts() == complete
    rest = {"cam/a.jpg": 1, "cam/c.jpg": 3}
    assert counts("out/predictions.partial.json") == counts("new/predictions.json") == rest


def test_the_absence_of_masks_is_stated(capsys):
    predict("cam --out out")
    assert "mask" not in capsys.readouterr().out
    blob_config(with_masks=True).dump("blobs.py")
    predict("cam --out out")
    assert "masks. They are not written" in capsys.readouterr().out


def test_labels_are_read_back():
    for _ in range(2):
        predict("cam --out out --format dota yolo coco csv")
    for name in ("dota", "yolo", "coco", "csv"):
        folder = read_folder(Path("out", name))
        assert folder.classes == ("small car",)
        found = {
            image.path.name: sorted(image.quads.mean(axis=1).round().tolist())
            for image in folder.images
        }
        assert found == {f"{x}.jpg": squares(1, i + 1)[1].tolist() for i, x in enumerate("abc")}


def test_a_video_keeps_the_order_of_its_frames(capsys):
    writer = cv2.VideoWriter("clip.avi", cv2.VideoWriter.fourcc(*"MJPG"), 12, (200, 40))
    for count in range(1, 6):
        writer.write(np.pad(squares(1, count)[0], [(0, 0), (0, 200 - 40 * count), (0, 0)]))
    writer.release()
    predict("clip.avi --out out")
    assert list(counts().items()) == [(f"clip.avi#00000{i}", i + 1) for i in range(5)]
    drawn = Video(Path("out/clip.detections.mp4"))
    chromas = [np.ptp(frame, axis=2).max() for frame in drawn]
    assert (drawn.rate, len(chromas), min(chromas) > 100) == (12, 5, True)
    Path("text.mp4").write_text("not a video")
    assert "text.mp4 is not a readable video" in refusal(capsys, *PREDICT, "text.mp4", "--out", "b")


def write_raster(path, pixels, grid):
    height, width, count = pixels.shape
    layout = dict(height=height, width=width, count=count, dtype=pixels.dtype, compress="lzw")
    with rasterio.open(path, "w", crs="EPSG:32631", transform=grid, **layout) as file:
        file.write(pixels.transpose(2, 0, 1))


def test_a_raster_is_read_by_windows_and_its_boxes_land_on_the_map(monkeypatch):
    image, centres = squares(6, 9)
    deep = image.astype(np.uint16) * 9 + 5000
    deep[:, :40] = 0  # This no-data must not change the range of the tiles that hold it.
    grid = rasterio.Affine(0.5, 0.1, 600_000, 0.1, -0.5, 5_760_000)
    write_raster("map.tif", deep, grid)
    monkeypatch.setattr(rasters, "_SCAN_PIXELS", 9000)
    with rasters.open_raster(Path("map.tif"), grey=False) as raster:
        assert (raster[20:99, 10:300] == read_image(Path("map.tif"))[20:99, 10:300]).all()

    monkeypatch.setattr("equiplug.datasets.formats.images.MAX_PIXELS", 20_000)
    for _ in range(2):
        predict("map.tif --out out --tile 128")
    features = json.loads(Path("out/map.geojson").read_text())["features"]
    rings = np.array([feature["geometry"]["coordinates"][0] for feature in features])
    on_map = transform("EPSG:4326", "EPSG:32631", *rings[:, :4].mean(axis=1).T)
    pixels = np.linalg.solve(
        [[0.5, 0.1], [0.1, -0.5]], np.subtract(on_map, [[600_000], [5_760_000]])
    )
    assert sorted(pixels.T.round(1).tolist()) == centres[6:].tolist()
    (x, y), (u, v) = (rings[:, i + 1].T - rings[:, i].T for i in (0, 1))
    assert (x * v - y * u > 0).all()  # Rings run anticlockwise.
    assert cv2.imread("out/map.jpg").shape == image.shape


def test_a_heading_becomes_a_bearing():
    # On its central meridian, a UTM grid's north is true north.
    write_raster("map.tif", squares(1, 1)[0], rasterio.Affine(1, 0, 500_000, 0, -1, 5_760_000))
    boxes = np.array([[20, 20, 9, 4, angle] for angle in np.radians([0, 90, -135])])
    result = Result(boxes, np.ones(3), np.zeros(3, int), ["car"] * 3, heading=True)
    with rasters.open_raster(Path("map.tif"), grey=False) as raster:
        bearings = [x["properties"]["bearing"] for x in raster.geojson(result)["features"]]
    assert bearings == pytest.approx([90, 180, 315], abs=0.2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("lost.png --out out", "no file or folder lost.png"),
        ("mine --out out", "mine holds no image"),
        ("blobs.py --out out", "blobs.py is not a readable image"),
        ("cam/c.jpg --out out", "120 x 40 pixels, and the limits are 4,000"),
        ("cam/a.jpg --out cam", "holds an input"),
        ("cam/a.jpg --out mine", "would replace mine/predictions.json"),
        ("cam/a.jpg --out . --format csv", "csv exists and is not a set of ours"),
        ("cam/a.jpg --out out --tile 100 --overlap 60", "at most half"),
        ("cam/a.jpg --out out --match-size", "does not record it"),
        ("--out out", "name an image"),
    ],
)
def test_wrong_usage_is_explained(arguments, message, monkeypatch, capsys):
    monkeypatch.setattr("equiplug.datasets.formats.images.MAX_PIXELS", 4000)
    for name in ("mine/predictions.json", "csv/mine.csv"):
        Path(name).parent.mkdir()
        Path(name).write_text("[1]")
    assert message in refusal(capsys, *PREDICT, *arguments.split())
    assert not Path("out/predictions.json").exists()


def test_pictures_are_drawn_while_the_network_runs(monkeypatch):
    """Each picture waits for the next image's detection, which would never come in one thread."""
    detect, write, started = Predictor.detect, outputs.write_picture, threading.Semaphore(0)

    def waiting(path, picture):
        assert path.stem == "c" or all(
            started.acquire(timeout=20) for _ in range(1 + (path.stem == "a"))
        )
        write(path, picture)

    monkeypatch.setattr(Predictor, "detect", lambda *args: (started.release(), detect(*args))[1])
    monkeypatch.setattr(outputs, "write_picture", waiting)
    monkeypatch.setattr(os, "process_cpu_count", lambda: torch.get_num_threads() + 1, False)
    predict("cam --out out")
    assert sorted(path.stem for path in Path("out").glob("*.jpg")) == ["a", "b", "c"]


@pytest.mark.parametrize("stem", ["a", "c"])
def test_a_picture_that_cannot_be_written_is_reported(stem, capsys):
    Path(f"out/.{stem}.jpg.partial").mkdir(parents=True)
    assert f"{stem}.jpg" in refusal(capsys, *PREDICT, "cam", "--out", "out")
    assert counts()["cam/a.jpg"] == 1


def test_what_the_start_defers_is_imported_when_it_is_called():
    script = f"""
import builtins, gc, sys
from equiplug.cli import main
eager = builtins.__import__
main({[*PREDICT, "cam", "--out", "out", "--cfg-options", "custom_imports.imports=[blobs]"]})
assert not {{"imgaug", "sklearn", "scipy.stats", "matplotlib.pyplot"}} & sys.modules.keys()
assert builtins.__import__ is eager and gc.isenabled()
from mmdet.models.task_modules.assigners.hungarian_assigner import linear_sum_assignment
assert linear_sum_assignment([[2, 1], [1, 2]])[1].tolist() == [1, 0]
"""
    paths = os.pathsep.join(sys.path)
    subprocess.run(
        [sys.executable, "-P", "-c", script], check=True, env=os.environ | {"PYTHONPATH": paths}
    )
