"""The DOTA data set, and the steps that move its images and boxes together."""

import math

import cv2
import numpy as np
import pytest
from mmengine import init_default_scope
from mmrotate.structures import QuadriBoxes
from PIL import Image, ImageDraw

from equiplug.datasets.formats.dota import OrientedBox, write_labels
from equiplug.models import ExactResize, OneAxis, OrientedDataset
from equiplug.structures.boxes import angle_distance, to_boxes, to_quads

LOAD = dict(type="LoadImageFromFile", color_type="grayscale")
LABELS = dict(type="mmdet.LoadAnnotations", box_type="qbox")
HALVE = dict(type="equiplug.ExactResize", factor=0.5)


def dataset(root, **settings):
    init_default_scope("mmrotate")
    paths = dict(data_root=str(root), ann_file="annfiles", data_prefix=dict(img_path="images"))
    return OrientedDataset(**paths | settings, serialize_data=False)


@pytest.fixture
def published(tmp_path):
    header = "\ufeffimagesource:GoogleEarth\r\ngsd:null\r\n"
    lines = ["Small-Vehicle 0", "ship 1", "large-vehicle", "small-vehicle 1"]
    for name, text in [
        ("b é.JPG", "".join(f"0 0 8 0 8 4 0 4\t{x}\r\n\r\n" for x in lines)),
        ("a.png", ""),
    ]:
        Image.new("RGB", (16, 16)).save(write_labels(tmp_path, name, []))
        (tmp_path / "annfiles" / f"{name[:-4]}.txt").write_bytes((header + text).encode())
    return tmp_path


def test_keeps_some_classes_of_published_files(published):
    vehicles = dataset(
        published, metainfo=dict(classes=("small-vehicle", "large-vehicle")), diff_thr=0
    )
    empty, full = map(vehicles.get_data_info, range(2))
    assert (empty["img_id"], empty["instances"], full["img_id"]) == ("a", [], "b é")
    assert [(x["bbox_label"], x["ignore_flag"]) for x in full["instances"]] == [
        (0, 0),
        (1, 0),
        (0, 1),
    ]
    assert full["instances"][0]["bbox"] == [0, 0, 8, 0, 8, 4, 0, 4]
    assert dataset(published).get_cat_ids(1) == [4, 6, 5, 4]
    assert len(dataset(published, filter_cfg=dict(filter_empty_gt=True))) == 1
    assert len(dataset(published, ann_file="", test_mode=True)) == 2


def test_a_misspelt_class_does_not_vanish(published):
    (published / "annfiles/a.txt").write_text("0 0 8 0 8 4 0 4 smal-vehicle")
    with pytest.raises(ValueError, match=r"a\.txt has the class 'smal-vehicle'"):
        dataset(published)
    assert len(dataset(published, skip=["smal-vehicle"])) == 2


@pytest.fixture
def arrow(tmp_path):
    """One box, whose front half is white and whose back half is lighter than the ground."""
    box = OrientedBox("plane", 140, 90, 60, 24, 2.5)
    front = box._replace(cx=140 + 15 * math.cos(2.5), cy=90 + 15 * math.sin(2.5), w=30)
    image = Image.new("L", (4 * 301, 4 * 200), 128)
    for part, level in [(box, 192), (front, 255)]:
        ImageDraw.Draw(image).polygon([(4 * x, 4 * y) for x, y in part.corners()], level)
    image.reduce(4).save(write_labels(tmp_path, "a.png", [box]))
    return tmp_path


def assert_box_fits_pixels(results, scale=(1, 1)):
    ((x, y, *_, angle),) = to_boxes(results["gt_bboxes"].tensor.numpy().reshape(-1, 4, 2) * scale)
    body, front = (
        np.argwhere(results["img"] > level).mean(axis=0)[::-1] + 0.5 for level in (160, 224)
    )
    assert math.dist(body, (x, y)) < 0.7
    assert angle_distance(np.angle(complex(*(front - body))), angle, 2 * math.pi) < 0.1


def test_heading_survives_the_training_pipeline(arrow):
    flip = dict(
        type="mmdet.RandomFlip", prob=0.75, direction=["horizontal", "vertical", "diagonal"]
    )
    window = dict(type="equiplug.RandomWindow", size=300, on_object=1)
    turn = dict(type="RandomRotate", prob=1, angle_range=20)
    samples = dataset(arrow, pipeline=[LOAD, LABELS, turn, HALVE, window, flip])
    np.random.seed(0)
    for _ in range(12):
        assert_box_fits_pixels(samples[0])


def test_upright_windows_box_what_is_in_view(arrow):
    window = dict(type="equiplug.RandomWindow", size=40, on_object=1, cut="upright")
    samples, cut = dataset(arrow, pipeline=[LOAD, LABELS, HALVE, window]), 0
    np.random.seed(0)
    for _ in range(12):
        (corners,) = samples[0]["gt_bboxes"].vertices.numpy()
        if corners.min() == 0 or corners.max() == 40:
            cut += 1
            assert np.abs(corners[0] - corners[1]).min() == 0
            assert 0 <= corners.min() < corners.max() <= 40
    assert cut > 3


def test_one_axis_hides_objects_at_other_angles():
    boxes = np.array([[40, 50, 30, 12, 0.5], [60, 30, 30, 12, 0.5], [75, 70, 30, 12, 2.0]])
    quads = to_quads(boxes)
    image = cv2.fillPoly(np.zeros((100, 120), np.uint8), quads.round().astype(int), 255)
    np.random.seed(0)
    for _ in range(8):
        labels = dict(gt_bboxes_labels=np.zeros(3), gt_ignore_flags=np.zeros(3, bool))
        out = OneAxis()(dict(labels, img=image, gt_bboxes=QuadriBoxes(quads.reshape(3, 8))))
        left = to_boxes(out["gt_bboxes"].numpy())
        assert angle_distance(left[:, 4], 0, math.pi).max() <= math.radians(10)
        assert (out["img"] > 240).sum() == pytest.approx(len(left) * 360, rel=0.2)


@pytest.mark.parametrize("degrees", [0, 15, 90, 225])
def test_turned_test_images_keep_their_labels(degrees, arrow):
    turn = dict(type="equiplug.TurnImage", degrees=degrees)
    plain, turned = (
        dataset(arrow, pipeline=[LOAD, HALVE, LABELS, *more])[0] for more in ([], [turn])
    )
    assert_box_fits_pixels(turned, turned["scale_factor"])
    if degrees % 90 == 0:
        assert np.array_equal(turned["img"], np.rot90(plain["img"], -degrees // 90))


@pytest.mark.parametrize("factor", [0.5, 0.37, 1.3])
@pytest.mark.parametrize("shape", [(64, 80), (77, 101, 3), (131, 50)])
def test_resize_commutes_with_a_quarter_turn(factor, shape):
    image = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    first, second = (
        ExactResize(factor)(dict(img=x))["img"] for x in (image, np.rot90(image).copy())
    )
    assert np.array_equal(np.rot90(first), second)
