"""Labels of every format give the right boxes, or an error that says where and why."""

import math

import numpy as np
import pytest
from label_files import CORNERS, DOTA, UPRIGHT, YOLO, coco, make, rotated, voc

from equiplug.datasets.formats.folder import read_folder
from equiplug.datasets.formats.fronts import FRONTS
from equiplug.errors import InputError
from equiplug.structures.boxes import angle_distance, to_boxes

HEADER = "filename,width,height,class,xmin,ymin,xmax,ymax\n"


def read(root, name, contents, front=None, **more):
    return read_folder(make(root, {"images/a.png": None, name: contents} | more), front)


@pytest.mark.parametrize(
    ("format", "name", "contents"),
    [
        ("DOTA", "annfiles/a.txt", DOTA),
        ("DOTA", "annfiles/a.txt", "10 10 50 10 50 30 10 30 3"),
        ("YOLO", "labels/a.txt", YOLO),
        ("YOLO", "labels/a.txt", "\ufeff\r\n" + YOLO.replace("0 ", "0.0\t", 1) + "\r\n"),
        ("YOLO", "labels/a.txt", "0 .0625 .078125 .3125 .078125 .3125 .234375 .0625 .234375"),
        ("YOLO", "labels/a.txt", "0 .0625 .078125 .3125 .1 .2 .234375"),
        ("VOC", "Annotations/a.xml", voc(UPRIGHT)),
        ("VOC", "Annotations/a.xml", voc(UPRIGHT, size=(0, 0))),
        ("COCO", "labels.json", coco("images\\a.png")),
        ("CSV", "labels.csv", HEADER + "a.png,160,128,car,10,10,50,30"),
        ("CSV", "labels.csv", "Cars\nFilename;class;xmin;ymin;xmax;ymax\na.png;car;10,0;10;50;30"),
    ],
)
def test_one_box_in_each_format(format, name, contents, tmp_path):
    folder = read(tmp_path, name, contents)
    (image,) = folder.images
    assert (folder.format, folder.oriented, folder.splits) == (format, False, {})
    assert (image.path, image.size) == (tmp_path / "images/a.png", (160, 128))
    np.testing.assert_allclose(image.quads, [CORNERS])


ROTATION = (
    "<attributes><attribute><name>rotation</name><value>60.0</value></attribute></attributes>"
)
CVAT = "<bndbox><xmin>60</xmin><ymin>50</ymin><xmax>100</xmax><ymax>68</ymax></bndbox>" + ROTATION


@pytest.mark.parametrize(
    ("name", "contents"),
    [
        ("annfiles/a.xml", voc(CVAT)),
        ("annfiles/a.xml", voc(rotated(60, cy=59))),
        ("a.json", coco("a.png", bbox=[60, 50, 40, 18], attributes=dict(rotation=60))),
    ],
    ids=["CVAT's VOC", "roLabelImg", "CVAT's COCO"],
)
def test_rotation_is_clockwise_about_the_centre(name, contents, tmp_path):
    folder = read(tmp_path, name, contents)
    assert folder.oriented
    assert folder.file_without_front == tmp_path / name
    boxes = to_boxes(folder.with_front("right").images[0].quads)
    np.testing.assert_allclose(boxes, [[80, 59, 40, 18, math.radians(60)]])


def test_yolo_corners_may_leave_the_image_and_classes_may_have_no_names(tmp_path):
    rows = "10 0.11 0.20 0.31 0.22 0.30 0.35 0.10 0.33\n2 -0.1 0.2 0.3 0.1 0.4 0.5 0.0 0.6"
    folder = read(tmp_path, "labels/a.txt", rows)
    assert (folder.classes, folder.images[0].names) == (("2", "10"), ("10", "2"))
    assert folder.oriented
    np.testing.assert_allclose(folder.images[0].quads[1, 0], [-16, 25.6])


def test_a_polygon_has_an_upright_box_and_a_smallest_rectangle(tmp_path):
    points = np.array([[20, 40], [40, 20], [50, 30], [70, 50], [50, 70]])
    row = "0 " + " ".join(map(str, (points / (160, 128)).flat))
    (image,) = read(tmp_path, "labels/a.txt", row).images
    assert image.upright_boxes().tolist() == [[20, 20, 70, 70]]
    sides = sorted(to_boxes(image.oriented_quads())[0, 2:4])
    assert sides == pytest.approx([20 * 2**0.5, 30 * 2**0.5], abs=1e-3)


def test_keypoints_are_not_taken_for_a_polygon(tmp_path):
    settings = {"data.yaml": "names: [car]\nkpt_shape: [2, 2]"}
    folder = read(tmp_path, "labels/a.txt", YOLO.strip() + " 0.1 0.1 0.2 0.2", **settings)
    np.testing.assert_allclose(folder.images[0].quads, [CORNERS])


NORMALISED = "coordinates look normalised"


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("a.txt", DOTA + "102 62 93 77 67 43 58 58 car 0", "line 2: the corners cross"),
        ("a.txt", "0 0.1 0.1 0.3 0.1 0.1 0.2 0.3 0.2", "line 1: the corners cross"),
        ("a.txt", "0.11 0.20 0.31 0.22 0.30 0.35 0.10 0.33 car 0", f"line 1: the {NORMALISED}"),
        ("a.json", coco("a.png", bbox=[0.4, 0.4, 0.2, 0.1]), f"annotation 1: the {NORMALISED}"),
        ("a.txt", DOTA + "1000 900 1060 900 1060 930 1000 930 car 0", "line 2: .*wholly off"),
        ("a.txt", "\n0 1.5 0.5 0.2 0.2", "line 2: .*wholly off"),
        ("a.xml", voc(UPRIGHT, rotated(30, cx=-40)), "object 2 on line 3: .*wholly off"),
        ("a.csv", HEADER + "a.png,160,128,car,170,10,190,30", "line 2: .*wholly off"),
        ("a.xml", voc(rotated(5, cx=512_300, cy=5_400_100)), "line 2: .*map coordinates"),
        ("a.xml", voc(rotated(5, 12.49, 41.89, 4e-5, 2e-5)), "line 2: .*map coordinates"),
        ("a.xml", voc(UPRIGHT, size=(320, 256)), "320 x 256 .* 160 x 128"),
        ("a.csv", HEADER + "a.png,128,160,car,10,10,50,30", "128 x 160 .* 160 x 128"),
        ("a.txt", "0 30 20 40 20", "line 1: .*look like pixels"),
        ("a.txt", "0 10 10 50 10 50 30 10 30", "line 1: .*look like pixels"),
        ("a.txt", YOLO.strip() + " 0.93", "line 1: .*without a score"),
        ("a.txt", YOLO + "0 0.5 0.5 nan 0.1", "line 2: .*finite"),
        ("a.txt", "-1 0.5 0.5 0.2 0.1", "line 1: .*class number"),
        ("a.txt", "0 0.5 0.5 -0.2 0.1", "line 1: .*must be positive"),
        ("a.json", coco("a.png") | dict(categories=[dict(id=1, name=None)]), "name is empty"),
        ("a.csv", "filename;class;xmin;ymin;xmax;ymax\na.png;car;1,5;1.010;9;9", "line 2: ymin"),
    ],
)
def test_wrong_labels_are_refused_with_their_place(name, contents, message, tmp_path):
    with pytest.raises(InputError, match=f"labels/{name}.*{message}"):
        read(tmp_path, f"labels/{name}", contents)


def test_a_class_number_needs_a_name_if_others_have_one(tmp_path):
    with pytest.raises(InputError, match=r"a\.txt, line 1: .*classes\.txt names no class 1"):
        read(tmp_path, "labels/a.txt", "1 0.5 0.5 0.2 0.1", **{"classes.txt": "car"})


def test_a_few_boxes_without_area_are_slips(tmp_path):
    line = "0 0.5 0.5 0.2 0\n"
    folder = read(tmp_path, "labels/a.txt", 19 * YOLO + line)
    assert len(folder.images[0].quads) == len(folder.images[0].names) == 19
    assert folder.skipped == {"boxes without area": [f"{tmp_path}/labels/a.txt, line 20"]}
    with pytest.raises(InputError, match=r"line 19: .* 2 of the 20 boxes"):
        read(tmp_path, "labels/a.txt", 18 * YOLO + 2 * line)


@pytest.mark.parametrize(
    ("name", "contents", "message"),
    [
        ("annotations.xml", "<annotations><version>1.1</version></annotations>", "CVAT.*COCO"),
        ("images/a.json", dict(shapes=[], imagePath="a.png"), "LabelMe.*COCO"),
        ("export.json", [dict(result=[dict(from_name="label")])], "Label Studio.*YOLO"),
        ("cars.geojson", dict(features=[]), "GeoJSON.*pixels"),
        ("labels/a.txt", "Car 0.0 0 -1.5 10 10 50 30 1 1 3 1 1 9 -1.5\n", "KITTI.*COCO"),
    ],
)
def test_an_unsupported_format_is_named_with_the_export(name, contents, message, tmp_path):
    with pytest.raises(InputError, match=f"{name} is {message}"):
        read(tmp_path, name, contents)


def test_crowds_and_difficult_objects_are_ignored(tmp_path):
    difficult = voc(UPRIGHT, UPRIGHT + "<difficult>1</difficult>")
    files = {"b.png": None, "b.json": coco("b.png", iscrowd=1), "c.png": None}
    folder = read(tmp_path, "images/a.xml", difficult, **files, **{"c.txt": DOTA[:-2] + "2"})
    found = [(x.difficulties.tolist(), x.ignored.tolist()) for x in folder.images]
    assert found == [([0], [True]), ([2], [False]), ([0, 1], [False, True])]


def test_spellings_of_one_class_are_merged(tmp_path):
    names = ["vélo cargo", "vélo cargo", "vélo cargo.", "Ve\u0301lo\u00a0cargo", "ｖélo  CARGO"]  # noqa: RUF001
    rows = "".join(f"a.png,160,128,{name},10,10,50,30\n" for name in names)
    folder = read(tmp_path, "a.csv", HEADER + rows)
    assert folder.classes == tuple(set(folder.images[0].names)) == ("vélo cargo",)


def test_stated_names_are_text_and_keep_their_order(tmp_path):
    settings = {"data.yaml": "nc: 4\rnames: [no, 1.10, k, K]\r"}
    folder = read(tmp_path, "labels/a.txt", "3" + YOLO[1:] + "2" + YOLO[1:], **settings)
    assert (folder.classes, folder.images[0].names) == (("no", "1.10", "k", "K"), ("K", "k"))


ANGLES = [10, 100, 190, 280]


@pytest.mark.parametrize("front", FRONTS)
def test_front_names_an_edge_of_the_unrotated_box(front, tmp_path):
    expected = np.radians(ANGLES) + dict(top=-1, right=0, bottom=1, left=2)[front] * math.pi / 2
    xml = make(tmp_path / "xml", {"a.png": None, "a.xml": voc(*map(rotated, ANGLES))})
    # Corner labels start with the top edge, whichever way they go around the box.
    quads = read_folder(xml).images[0].quads
    folders = [xml]
    for winding in ([0, 1, 2, 3], [1, 0, 3, 2]):
        rows = "".join(f"{' '.join(map(str, quad[winding].flat))} car\n" for quad in quads)
        folders.append(make(tmp_path / str(winding[0]), {"a.png": None, "a.txt": rows}))
    for folder in folders:
        angles = to_boxes(read_folder(folder, front).images[0].quads)[:, 4]
        assert angle_distance(angles, expected, 2 * math.pi).max() < 1e-9


@pytest.mark.parametrize("angles", [range(0, 181, 20), range(-92, 93, 23), range(250, 360, 10)])
def test_a_half_turn_holds_no_heading(angles, tmp_path):
    labels = voc(*map(rotated, angles))
    assert len(read(tmp_path, "images/a.xml", labels).images[0].names) == len(angles)
    with pytest.raises(InputError, match="never leave a half turn"):
        read_folder(tmp_path, "top")
    with pytest.raises(InputError, match="top, right, bottom, left, not 'up'"):
        read_folder(tmp_path, "up")
