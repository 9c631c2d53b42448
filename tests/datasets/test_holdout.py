"""No held-out image has a near twin in training, and every class can be learned."""

from datetime import datetime, timedelta
from itertools import pairwise
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from equiplug.datasets.formats.labels import LabelledImage
from equiplug.datasets.holdout import hold_out
from equiplug.errors import InputError


def image(path, *names):
    count = len(names)
    flags = np.zeros(count, int), np.zeros(count, bool)
    return LabelledImage(Path(path), (8, 8), names, np.zeros((count, 4, 2)), *flags)


def held(images):
    """For each image, whether it is held out."""
    train, val, _ = hold_out(images)
    assert sorted(x.path for x in train + val) == sorted(x.path for x in images)
    val = set(val)
    return np.array([x in val for x in images])


def moment(scene, frame):
    start = datetime(2023, 11, 2, 14, 59, 50)
    return start + timedelta(minutes=7 * scene, seconds=3 * frame)


NAMES = {
    "videos": lambda scene, frame: f"video{scene}_{frame}",
    "folders": lambda scene, frame: f"{scene}/{frame:04}",
    "gaps": lambda scene, frame: f"IMG_{100 * scene + frame}",
    "times": lambda scene, frame: f"bench_{moment(scene, frame):%Y%m%d%H%M%S}",
    "dates": lambda scene, frame: f"{moment(scene, frame):%Y-%m-%d_%H-%M-%S}",
    "tiles": lambda scene, frame: f"site{scene}_{frame // 4 * 512}_{frame % 4 * 512}",
    "dota tiles": lambda scene, frame: f"P{scene:04}__1024__{frame * 824}___0",
    "roboflow": lambda scene, frame: f"{scene}_jpg.rf.{hash((scene, frame)) % 16**15:015x}",
    "augmented": lambda scene, frame: f"{scene}" + ["", "_flip", f"_aug{frame}"][min(frame, 2)],
    "prefixed": lambda scene, frame: f"aug/aug{frame}_{scene}" if frame else f"{scene}",
}


@pytest.mark.parametrize("name", NAMES.values(), ids=NAMES)
def test_related_images_stay_on_one_side(name):
    images = [image(f"{name(i, j)}.jpg", "car") for i in range(10) for j in range(12)]
    sides = held(images).reshape(10, 12)
    assert (sides == sides[:, :1]).all()
    assert sides.sum() == 24


def test_one_video_gives_its_end():
    images = [image(f"frame_{i}.jpg", "car", "bus") for i in range(100)]
    assert held(images).tolist() == [False] * 80 + [True] * 20
    assert "meet training images at 1 place" in hold_out(images)[2]
    assert "at 1 place" in hold_out(images)[2]


def test_identical_files_stay_on_one_side(tmp_path):
    images = [image(tmp_path / f"{i}.png", "car") for i in range(40)]
    for i, each in enumerate(images):
        each.path.write_bytes(bytes([i % 20]) + bytes(9000))
    first, second = held(images).reshape(2, 20)
    assert (first == second).all()
    assert first.sum() == 4


@pytest.mark.parametrize("pattern", ["{name}_{i}.jpg", "{i}.jpg"])
def test_images_that_are_sorted_by_class(pattern):
    names = [name for name in "abcdef" for _ in range(30)]
    images = [image(pattern.format(name=name, i=i), name) for i, name in enumerate(names)]
    assert held(images).reshape(6, 30).sum(axis=1).tolist() == [6] * 6


def test_a_class_in_one_image_is_learned_and_named():
    images = [image(f"{i}.jpg", "car", *["rare"] * (i == 9)) for i in range(10)]
    train, _, sentence = hold_out(images)
    assert images[9] in train
    assert "rare cannot be scored" in sentence


def test_a_large_set_gives_some_300_images_from_several_videos():
    images = [image(f"v{i // 1000}_{i % 1000}.jpg", f"class {i % 7}") for i in range(20_000)]
    sides = held(images).reshape(20, 1000)
    assert sides.sum() == 300
    assert sides.any(axis=1).sum() == sum(a != b for row in sides for a, b in pairwise(row)) == 4


def test_the_smallest_sets():
    assert held([image("a.jpg", "car"), image("b.jpg", "car")]).sum() == 1
    *_, sentence = hold_out([image(f"a_tile{i}.jpg", "car") for i in range(10)])
    assert "of the 10" in sentence
    assert "both sides" in sentence
    for images in ([image("a.jpg", "car")], [image("a.jpg", "car"), image("b.jpg", "bus")]):
        with pytest.raises(InputError, match=r"at least two|only one to show a class"):
            hold_out(images)


@given(
    st.dictionaries(
        st.text("ab12_", min_size=1, max_size=6),
        st.sets(st.sampled_from("xyz")),
        min_size=2,
        max_size=40,
    )
)
def test_any_set_keeps_its_classes_in_any_order(labels):
    images = [image(f"{stem}.jpg", "car", *names) for stem, names in labels.items()]
    if len({name for names in labels.values() for name in names}) >= len(images):
        return  # each image may be the only one with some class
    train, val, _ = hold_out(images)
    assert 0 < len(val) <= len(train)
    assert {n for x in train for n in x.names} == {n for x in images for n in x.names}
    assert hold_out(images[::-1])[:2] == (train, val)
