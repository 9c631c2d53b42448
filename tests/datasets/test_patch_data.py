"""MNIST-rot, vehicle patches and the DOTA labels that those come from."""

import math
import re
from pathlib import Path

import numpy as np
import pytest
from helpers import refusal
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image, ImageDraw

from equiplug.cli import main
from equiplug.datasets.formats.dota import OrientedBox, oriented_boxes, write_labels
from equiplug.datasets.formats.folder import read_folder
from equiplug.datasets.formats.patches import Patches, rotate_patch
from equiplug.datasets.generators import mnist, mnist_rot, vehicle_patches
from equiplug.datasets.patch_dataset import PatchDataset
from equiplug.structures.boxes import angle_distance


def centroid_angle(image):
    rows, columns = np.indices(image.shape[:2]) - (len(image) - 1) / 2
    return math.atan2((rows * image[..., 0]).sum(), (columns * image[..., 0]).sum())


def axis_angle(image):
    rows, columns = np.indices(image.shape[:2]) - (len(image) - 1) / 2
    return np.angle(((columns + 1j * rows) ** 2 * image[..., 0]).sum()) / 2


@pytest.fixture
def pools(monkeypatch):
    """Each digit is a dot right of the centre, and its label is its identity."""
    monkeypatch.setattr(mnist_rot, "TRAIN", 20)
    monkeypatch.setattr(mnist_rot, "TEST", 25)
    images = np.zeros((50, 28, 28), np.uint8)
    images[:, 12:16, 20:24] = 255
    labels = np.arange(50)
    return dict(
        train=mnist.MnistSplit(images[:40], labels[:40]),
        test=mnist.MnistSplit(images[40:], labels[40:]),
    )


@pytest.mark.parametrize("interpolation", mnist_rot.INTERPOLATIONS)
def test_digits_are_rotated_clockwise_by_their_angles(pools, interpolation):
    train, test, val = mnist_rot.rotated_digits(
        pools, np.random.default_rng(0), interpolation, False
    ).values()
    assert (len(train.labels), len(test.labels), len(val.labels)) == (20, 25, 5)
    assert len({*train.labels, *test.labels, *val.labels}) == 50
    assert max(train.labels) < 40
    for patches in (train, test):
        found = np.array([centroid_angle(image) for image in patches.images])
        assert angle_distance(found, patches.angles, patches.period).max() < 0.02
        assert patches.angles.std() > 1


def test_upright_digits_share_the_rotated_test_set(pools):
    rotated, upright = (
        mnist_rot.rotated_digits(pools, np.random.default_rng(0), "cubic", flag)
        for flag in (False, True)
    )
    assert np.array_equal(rotated["test"].images, upright["test"].images)
    assert np.array_equal(upright["train"].images[..., 0], pools["train"].images[:20])
    assert np.array_equal(upright["train"].labels, rotated["train"].labels)
    assert not upright["train"].angles.any()
    assert not np.array_equal(rotated["train"].images, upright["train"].images)


def amat_text(rows=3):
    table = np.random.default_rng(0).random((rows, 785))
    table[:, -1] = range(rows)
    return "".join(" ".join(f"{value:.6e}" for value in row) + "\n" for row in table)


SAVED_AS = {
    "crlf": lambda text: text.replace("\n", "\r\n"),
    "bom": lambda text: "\ufeff" + text,
    "tabs": lambda text: text.replace(" ", "\t"),
    "blank lines": lambda text: "\n" + text.replace("\n", " \n\n"),
    "no last newline": str.rstrip,
}


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_original_files(save, tmp_path):
    (tmp_path / "mnist_rot_TRAIN_valid.AMAT").write_text(amat_text())
    (tmp_path / "mnist_rot_test.amat").write_bytes(save(amat_text()).encode())
    main(["data", "mnist-rot-original", str(tmp_path), "--out", str(tmp_path / "out")])
    train, test = (Patches.load(tmp_path / f"out/{name}.npz") for name in ("train", "test"))
    assert np.array_equal(train.images, test.images)
    assert train.images[0, 0, 0, 0] == round(255 * float(amat_text().split()[0]))
    assert test.labels.tolist() == [0, 1, 2]
    assert np.isnan(test.angles).all()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "785 numbers"),
        (amat_text()[:-500], "not a table"),
        (amat_text(11), "digit 11"),
        ("255 " * 784 + "1", "from 0 to 1"),
        ("nan " * 784 + "1", "from 0 to 1"),
    ],
    ids=["empty", "cut", "label", "bytes", "nan"],
)
def test_wrong_original_files(text, message, tmp_path, capsys):
    for name in ("a_train_valid", "a_test"):
        (tmp_path / f"{name}.amat").write_text(text)
    said = refusal(capsys, "data", "mnist-rot-original", tmp_path, "--out", tmp_path / "out")
    assert message in said
    assert "a_train_valid.amat" in said
    assert not (tmp_path / "out").exists()


def test_format_1_opens(tmp_path):
    arrays = dict(images=np.ones((2, 4, 4, 3), np.uint8), labels=[0, 1], angles=[0.5, np.nan])
    np.savez(tmp_path / "a.npz", format=1, classes=["a", "b"], period=math.pi, **arrays)
    sample = PatchDataset(tmp_path, "a.npz", size=2, grayscale=True)[0]
    assert sample["inputs"].flatten().tolist() == pytest.approx([1 / 255] * 4)
    assert (sample["label"], sample["angle"], sample["period"]) == (0, 0.5, np.float32(math.pi))

    np.savez(tmp_path / "a.npz", format=2, **arrays)
    with pytest.raises(ValueError, match=r"a\.npz.*later equiplug"):
        Patches.load(tmp_path / "a.npz")
    (tmp_path / "a.npz").write_bytes((tmp_path / "a.npz").read_bytes()[:100])
    with pytest.raises(ValueError, match=r"a\.npz is not a set of patches"):
        Patches.load(tmp_path / "a.npz")


def test_rotating_a_patch():
    image = np.random.default_rng(0).integers(0, 256, (10, 10, 3), np.uint8)
    assert np.array_equal(rotate_patch(image, 0, 6), image[2:8, 2:8])
    difference = rotate_patch(image, math.pi / 2, 6).astype(int) - np.rot90(image[2:8, 2:8], -1)
    assert np.abs(difference).max() <= 1


def test_random_rotations_reach_the_angle(pools, tmp_path):
    mnist_rot.rotated_digits(pools, np.random.default_rng(0), "cubic", True)["train"].save(
        tmp_path / "a.npz"
    )
    np.random.seed(0)
    samples = list(PatchDataset(tmp_path, "a.npz", turn=True))
    found = np.array([centroid_angle(s["inputs"].permute(1, 2, 0).numpy()) for s in samples])
    assert angle_distance(found, np.array([s["angle"] for s in samples]), 2 * math.pi).max() < 0.02
    assert found.std() > 1


def test_transforms_change_the_pixels(pools, tmp_path):
    train = mnist_rot.rotated_digits(pools, np.random.default_rng(0), "cubic", True)["train"]
    train.save(tmp_path / "a.npz")
    invert = dict(type="equiplug.RandomLevels", contrast=1, brightness=0, invert=1)
    inverted = PatchDataset(tmp_path, "a.npz", transforms=[invert])[0]["inputs"]
    assert (inverted.shape, inverted.sum()) == ((1, 28, 28), 28 * 28 - 16)


def same_box(first, second):
    return all(min(math.dist(p, q) for q in second.corners()) < 0.05 for p in first.corners())


def read_boxes(path):
    labels = path.parent / "annfiles"
    labels.mkdir()
    path.rename(labels / path.name)
    return oriented_boxes(read_folder(labels, require_images=False).images[0])


@given(
    st.tuples(*[st.floats(-1e4, 1e4)] * 2, *[st.floats(4, 500)] * 2, st.floats(-7, 7)),
    st.integers(0, 3),
    st.booleans(),
)
def test_labels_survive_any_first_corner_and_winding(tmp_path_factory, numbers, first, reverse):
    box, path = OrientedBox("car", *numbers), tmp_path_factory.mktemp("labels") / "a.txt"
    corners = np.roll(box.corners(), first, axis=0)[:: -1 if reverse else 1]
    path.write_text(" ".join(f"{value:.2f}" for value in corners.flat) + " car 0")
    (found,) = read_boxes(path)
    assert same_box(found, box)


@pytest.mark.parametrize("save", SAVED_AS.values(), ids=SAVED_AS)
def test_labels_as_dota_publishes_them(save, tmp_path):
    text = "imagesource:GoogleEarth\ngsd:0.146\n"
    text += "0 0 8 0 8 4 0 4 small-vehicle 1\n-1.5 0 1.5 0 1.5 2 -1.5 2 ship\n"
    (tmp_path / "a.txt").write_bytes(save(text).encode())
    assert read_boxes(tmp_path / "a.txt") == [
        ("small-vehicle", 4, 2, 4, 8, -math.pi / 2, True),
        ("ship", 0, 1, 2, 3, -math.pi / 2, False),
    ]


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("0 0 8 0 8 4 car", "8 coordinates"),
        ("0 0 8 0 8 4 0 4 small vehicle", "difficulty"),
        ("0 0 8 0 8 4 0 4 small vehicle 0", "one word"),
        ("0 0 8 0 8 4 0 4,5 car 0", "'4,5'"),
        ("0 0 8 0 8 4 0 nan car 0", "finite"),
        ("0 0 8 0 0 4 8 4 car 0", "around the box"),
    ],
)
def test_wrong_labels_name_the_line(line, message, tmp_path):
    (tmp_path / "a.txt").write_text(f"\n{line}")
    with pytest.raises(ValueError, match=rf"a\.txt, line 2: .*{message}"):
        read_boxes(tmp_path / "a.txt")


@pytest.fixture
def source(tmp_path):
    """White boxes on black. A car's long side is its w, and a van's its h."""
    for split in ("train", "val"):
        for index in range(4):
            boxes = [
                OrientedBox("Car", 70, 70, 72, 24, 0.7 * index),
                OrientedBox("van", 230, 90, 24, 72, -0.4 * index),
                OrientedBox("Car", 90, 230, 72, 24, 0, difficult=True),
            ]
            image = Image.new("L", (320, 300))
            for box in boxes:
                ImageDraw.Draw(image).polygon(box.corners(), 255)
            image.save(write_labels(tmp_path / "source" / split, f"{index}.PNG", boxes))
    return tmp_path / "source"


def test_vehicle_patches(source, tmp_path, capsys):
    main(["data", "vehicle-patches", str(source), "--out", str(tmp_path / "out")])
    assert "train: 8 vehicles, 0 false alarms, 8 at random" in capsys.readouterr().out
    for split, side in dict(train=76, test=48).items():
        patches = Patches.load(tmp_path / f"out/{split}.npz")
        assert patches.images.shape == (16, side, side, 3)
        assert patches.period == math.pi
        vehicles, background = (patches.images[patches.labels == label] for label in (1, 0))
        assert (vehicles[..., 0] > 127).sum(axis=(1, 2)) == pytest.approx(
            [36.5 * 12.5] * 8, rel=0.07
        )
        found = np.array([axis_angle(image) for image in vehicles])
        assert angle_distance(found, patches.angles[patches.labels == 1], math.pi).max() < 0.05
        middle = slice(side // 2 - 14, side // 2 + 14)
        assert background[:, middle, middle].max() == 0 < vehicles[:, middle, middle].max()


def test_false_alarms_are_confident_distinct_and_clear_of_vehicles(source):
    scenes = vehicle_patches.read_scenes(source, ["CAR"])["train"][:1]
    # On a car, on the difficult one, on the van, beside that, and on nothing.
    rows = [(75, 70, 0.9), (90, 230, 0.8), (230, 90, 0.3), (233, 90, 0.2), (250, 250, 0.6)]
    alarms = vehicle_patches.hard_negatives(scenes, lambda path: np.array(rows), scale=0.5)
    assert [(centre.x, centre.y) for centre in alarms] == [(250, 250), (230, 90)]


def test_wrong_sources(source, tmp_path, capsys):
    command = "data", "vehicle-patches", source, "--out", tmp_path / "out"
    assert "no class 'truck'" in refusal(capsys, *command, "--classes", "truck")
    assert "at most 76" in refusal(capsys, *command, "--length", "900")
    (source / "val/annfiles").rename(source / "val/labelTxt")
    (source / "val/images/2.PNG").unlink()
    assert re.search(r"2\.txt has no image", refusal(capsys, *command))
    assert not Path(tmp_path / "out").exists()
