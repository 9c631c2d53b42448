import gzip
import json
import math
import struct
from collections import Counter

import cv2
import numpy as np
import pytest
from helpers import refusal
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from shapely import affinity, geometry

from equiplug.cli import main
from equiplug.datasets.formats.dota import OrientedBox
from equiplug.datasets.formats.files import MAX_LABEL_BYTES
from equiplug.datasets.formats.voc_xml import read_voc
from equiplug.datasets.generators import digits, mnist
from equiplug.datasets.generators.scenes import draw_scene
from equiplug.datasets.transforms.color import RandomColor

TURNED = "<robndbox><cx>50</cx><cy>40</cy><w>20</w><h>10</h><angle>1.5707963</angle></robndbox>"
XML = f"""<annotation verified="no">
  <object><name>Car</name><difficult>0</difficult>{TURNED}</object>
  <object><name>Person</name>{TURNED}</object>
  <object>
    <name>OtherVehicle</name><difficult>1</difficult>
    <bndbox><xmin>-2</xmin><ymin>3</ymin><xmax>8.5</xmax><ymax>9</ymax></bndbox>
  </object>
</annotation>
"""
DOTA = (
    "55.00 50.00 45.00 50.00 45.00 30.00 55.00 30.00 vehicle 0\n"
    "8.50 3.00 8.50 9.00 -2.00 9.00 -2.00 3.00 vehicle 1\n"
)


def data(*arguments):
    main(["data", *map(str, arguments)])


def contents(folder):
    return {p.relative_to(folder): p.read_bytes() for p in folder.rglob("*") if p.is_file()}


@pytest.fixture
def source(tmp_path):
    root = tmp_path / "données brutes"
    for folder in ("Annotations", "JPEGImages", "splits"):
        (root / folder).mkdir(parents=True)
    for stem, split, xml in [("a.1", "train", XML), ("b", "val", "<annotation/>")]:
        (root / f"Annotations/{stem}.xml").write_text(xml)
        Image.new("L", (96, 64)).save(root / f"JPEGImages/{stem}.jpg")
        (root / f"splits/{split}.txt").write_text(f"{stem}\n")
    return root


@pytest.fixture
def idx_folder(tmp_path):
    """Training digits are bars that lie, and test digits bars that stand."""
    for prefix, count, suffix, pack in [
        ("train", 1200, ".gz", gzip.compress),
        ("t10k", 600, "", bytes),
    ]:
        images = np.zeros((count, 28, 28), np.uint8)
        images[:, 12:16, 4:24] = 255
        images = images if prefix == "train" else images.transpose(0, 2, 1)
        for name, array in [("images-idx3", images), ("labels-idx1", np.arange(count) % 10)]:
            header = struct.pack(f">{1 + array.ndim}I", 0x800 + array.ndim, *array.shape)
            path = tmp_path / f"{prefix}-{name}-ubyte{suffix}"
            path.write_bytes(pack(header + array.astype(np.uint8).tobytes()))
    return tmp_path


def test_digits_follow_experiment_2(idx_folder, tmp_path):
    data("digits", "--mnist", idx_folder, "--out", tmp_path / "set")
    for split, per_pair in [("train", 64), ("test", 32)]:
        coco = json.loads((tmp_path / f"set/annotations/{split}.json").read_text())
        pairs = Counter()
        for image, annotation in zip(coco["images"], coco["annotations"], strict=True):
            pixels = np.asarray(Image.open(tmp_path / "set" / split / image["file_name"])).astype(
                int
            )
            x, y, w, h = annotation["bbox"]
            assert pixels.shape == (64, 64, 3)
            assert (w > h) == (split == "train")
            ink, background = pixels[y + h // 2, x + w // 2], pixels[0, 0]
            rows, columns = np.nonzero(
                abs(pixels - background).max(2) > abs(ink - background).max() / 2
            )
            tight = [columns.min(), rows.min(), columns.max() + 1, rows.max() + 1]
            assert tight == pytest.approx([x, y, x + w, y + h], abs=1)
            pairs[tuple(background), tuple((ink / 128).round())] += 1
        assert list(pairs.values()) == [per_pair] * 18


def test_packaged_digits_are_split_into_disjoint_pools():
    train, test = mnist.load_mnist().values()
    assert not {image.tobytes() for image in train.images} & {
        image.tobytes() for image in test.images
    }
    assert (len(train.images), len(test.images)) == (3750, 1250)
    assert set(train.labels) == set(test.labels) == set(range(10))


def test_generators_are_seeded():
    pool = mnist.MnistSplit(np.full((576, 28, 28), 255, np.uint8), np.arange(576) % 10)

    def draw(seed):
        samples = digits.color_pair_samples(pool, "test", np.random.default_rng(seed))
        scene, _ = draw_scene(np.random.default_rng(seed))
        return [sample.image.tobytes() for sample in samples], scene.tobytes()

    assert draw(1) == draw(1)
    assert all(a != b for a, b in zip(draw(1), draw(2), strict=True))


@pytest.mark.parametrize("name", ["train-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte"])
def test_damaged_mnist_is_named(name, idx_folder, capsys):
    path = idx_folder / name
    path.write_bytes(path.read_bytes()[:-20])
    assert name in refusal(
        capsys, "data", "digits", "--mnist", idx_folder, "--out", idx_folder / "set"
    )
    assert not list(idx_folder.glob("*set*"))


@given(st.tuples(*[st.floats(1, 500)] * 4, st.floats(-math.pi, math.pi)))
def test_corners_turn_clockwise_on_screen(box):
    cx, cy, w, h, angle = box
    upright = geometry.box(cx - w / 2, cy - h / 2, cx + w / 2, cy + h / 2)
    expected = affinity.rotate(upright, angle, use_radians=True)  # from x towards y, which is down
    assert geometry.Polygon(OrientedBox("car", *box).corners()).hausdorff_distance(expected) < 1e-6


@pytest.mark.parametrize(
    "resave",
    [
        lambda text: text,
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: "\n" + text.replace("\n", " \t\n\n").replace("<cx>", "<cx>\n\t"),
        lambda text: text.replace("Car", "CAR").replace("object>", "Object>"),
    ],
    ids=["clean", "windows", "blanks", "case"],
)
def test_hit_uav_converts(resave, source, tmp_path, capsys):
    for path in (source / "Annotations/a.1.xml", source / "splits/train.txt"):
        path.write_bytes(resave(path.read_text()).encode())
    (source / "JPEGImages/b.jpg").rename(source / "JPEGImages/b.JPG")
    data("hit-uav", source, "--out", tmp_path / "out")
    assert (tmp_path / "out/train/annfiles/a.1.txt").read_text() == DOTA
    assert (tmp_path / "out/val/annfiles/b.txt").read_text() == ""
    assert (tmp_path / "out/val/images/b.jpg").is_file()
    assert "1 boxes of class person" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("file", "old", "new", "message"),
    [
        ("Annotations/a.1.xml", "Car", "Cra", "a.1.xml: class 'Cra'"),
        (
            "Annotations/a.1.xml",
            "<cx>50",
            "<cx>50,5",
            "a.1.xml, object 1 on line 2: <cx> must be a number",
        ),
        ("Annotations/a.1.xml", "<w>20", "<w>nan", "<w> must be a number"),
        ("Annotations/a.1.xml", "<h>10", "<h>0", "must enclose an area"),
        ("Annotations/a.1.xml", "1.5707963", "90", "must be in radians"),
        ("Annotations/a.1.xml", "</annotation>", "", "a.1.xml is not readable XML"),
        ("splits/val.txt", "b", "b\nc", "val.txt, line 2: there is no"),
        ("splits/val.txt", "b", "a.1", "a.1 is in two splits"),
        ("splits/val.txt", "b", "", "val.txt lists no image"),
    ],
)
def test_bad_labels_are_named_and_nothing_is_written(
    file, old, new, message, source, tmp_path, capsys
):
    (source / file).write_text((source / file).read_text().replace(old, new))
    assert message in refusal(capsys, "data", "hit-uav", source, "--out", tmp_path / "out")
    assert list(tmp_path.iterdir()) == [source]


def test_huge_label_file_is_refused(tmp_path):
    (tmp_path / "a.xml").write_bytes(b" " * (MAX_LABEL_BYTES + 1))
    with pytest.raises(ValueError, match="16 MiB"):
        read_voc(tmp_path / "a.xml")


def test_nothing_is_overwritten_unasked(source, tmp_path, capsys):
    out = tmp_path / "out"
    data("hit-uav", source, "--out", out)
    before = contents(out)
    assert "--overwrite" in refusal(capsys, "data", "scenes", "--out", out)
    assert "not a set of ours" in refusal(capsys, "data", "scenes", "--out", source, "--overwrite")
    (source / "Annotations/b.xml").write_text("broken")
    assert "b.xml" in refusal(capsys, "data", "hit-uav", source, "--out", out, "--overwrite")
    assert contents(out) == before
    (source / "Annotations/b.xml").write_text(XML)
    data("hit-uav", source, "--out", out, "--overwrite")
    assert (out / "val/annfiles/b.txt").read_text() == DOTA


def test_random_color_moves_hues_apart_and_keeps_their_brightness():
    np.random.seed(0)
    image = np.uint8([[[0, 0, 200], [0, 200, 0]]])
    shown = np.stack([RandomColor()(dict(img=image))["img"][0] for _ in range(200)])
    is_grey = np.ptp(shown, axis=2).max(axis=1) == 0
    assert is_grey.mean() == pytest.approx(0.3, abs=0.1)
    hsv = cv2.cvtColor(shown[~is_grey].astype(np.float32), cv2.COLOR_BGR2HSV)
    gaps = (hsv[:, 1, 0] - hsv[:, 0, 0]) % 360
    assert gaps.min() < 60 < 180 < gaps.max()
    assert (hsv[..., 2] == 200).all()
