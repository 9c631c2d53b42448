"""What ``fit`` chooses from the data, and how it scores the result."""

from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import pytest
from mmengine import Config
from mmengine.dataset import Compose
from mmengine.registry import init_default_scope

from equiplug.apis.fit.config_text import config_text
from equiplug.apis.fit.fingerprint import Fingerprint, take_fingerprint
from equiplug.apis.fit.rules import choose
from equiplug.apis.fit.scoring import Example, Scores
from equiplug.apis.predictor import Result
from equiplug.datasets.formats.labels import LabelledImage
from equiplug.structures.boxes import to_quads


def labelled(boxes, names, path=Path("a.png"), size=(200, 200), ignored=()):
    flags = np.isin(np.arange(len(boxes)), ignored)
    fields = dict(quads=to_quads(np.array(boxes)), difficulties=flags * 1, ignored=flags)
    return LabelledImage(path=path, label_file=path, size=size, names=tuple(names), **fields)


def facts(sides, frames=640, gap=np.inf):
    sides, frames = np.broadcast_arrays(np.array(sides, float), frames)
    boxes = np.c_[sides, sides, 1.5 * sides, sides / 1.5, 0 * sides]
    gaps = np.full(len(sides), gap)
    return Fingerprint(np.c_[frames, frames], boxes, frames, gaps, False, False, False, [], [])


@pytest.mark.parametrize(
    ("sides", "scale", "strides"),
    [
        ([50] * 9, 0.5, (8, 16)),
        ([6] * 9, 1.8, (8, 16)),
        ([20, 20, 50, 50, 50, 400], 0.55, (8, 16, 32, 64)),
    ],
)
def test_scale_and_levels_follow_the_objects(sides, scale, strides):
    choices = choose(facts(sides), oriented=True, heading=False, on_gpu=False)
    assert (choices.scale, choices.strides, choices.longest_side) == (scale, strides, None)
    assert choices.window >= np.percentile(sides, 95) * 1.5 * scale
    assert 1.5 * max(sides) <= choices.overlap <= choices.tile / 2


def test_rows_of_thin_objects_are_enlarged_until_the_first_stage_can_part_them(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.zeros((200, 200), np.uint8))
    for gap, scale in [(12, 1.7), (30, 1), (1, 2)]:
        bars = [(20 + gap * i, 100, 3, 48, 0) for i in range(6)]
        data = take_fingerprint([labelled(bars, "a" * 6, tmp_path / "a.png")], oriented=True)
        assert choose(data, True, False, False).scale == scale


def test_objects_that_grow_with_the_image_get_a_fixed_size():
    frames = np.array([600, 1200, 4000] * 3)
    assert choose(facts(frames / 10, frames), False, False, False).longest_side == 320
    aerial = choose(facts([60] * 9, frames), False, False, False)
    assert (aerial.longest_side, aerial.caches_images) == (None, True)


@pytest.mark.parametrize(
    ("colours", "ground", "color", "recolours", "invert"),
    [
        ([(0, 0, 220), (0, 220, 0)] * 4, 100, "light", False, False),  # A red and a green light.
        ([(0, 0, 220), (0, 110, 220)] * 4, 100, "light", False, False),  # Red and orange.
        ([(30, 30, 220), (30, 220, 30)] * 4, 0, "none", False, False),  # At night.
        ([(0, 0, 220)] * 8, 100, "light", True, False),
        ([(0, 0, 220), (0, 0, 220), (0, 220, 0), (0, 220, 0)] * 2, 100, "light", True, False),
        ([(220,) * 3] * 8, 100, "none", False, False),
        ([(220,) * 3, (220,) * 3, (20,) * 3, (20,) * 3] * 2, 100, "none", False, True),
    ],
)
def test_colour_is_given_up_only_where_no_class_needs_it(
    colours, ground, color, recolours, invert, tmp_path
):
    image = np.full((200, 200, 3), ground, np.uint8)
    corners = [(6 + 25 * i, 50 + 40 * (i % 2)) for i in range(8)]
    boxes = [(x, y, x + 10, y + 10) for x, y in corners]
    for box, colour in zip(boxes, colours, strict=True):
        cv2.rectangle(image, box[:2], box[2:], colour, -1)
    cv2.imwrite(str(tmp_path / "a.png"), image)
    data = take_fingerprint([labelled(boxes, "ab" * 4, tmp_path / "a.png")] * 3, oriented=False)
    assert choose(data, True, False, False).grey == (len(set(colours[0])) == 1)
    choices = choose(data, False, False, False)
    assert (choices.color, choices.recolours, choices.invert) == (color, recolours, invert)


def test_classes_outside_the_sample_of_images_keep_the_colour_that_they_need(tmp_path):
    images = []
    for index in range(200):
        name, colour = {1: ("red", (30, 30, 220)), 2: ("green", (30, 220, 30))}.get(
            index, ("a", 99)
        )
        path, pixels = tmp_path / f"{index}.png", np.zeros((60, 60, 3), np.uint8)
        pixels[25:35, 25:35] = colour
        cv2.imwrite(str(path), pixels)
        images.append(labelled([(25, 25, 35, 35)], [name], path))
    assert ("green", "red") in take_fingerprint(images, oriented=False).light_pairs


def test_cut_objects_are_labelled_as_the_data_labels_them(tmp_path):
    cv2.imwrite(str(tmp_path / "a.png"), np.zeros((200, 200), np.uint8))
    for angle, cut in [(0, "upright"), (0.5, "whole")]:
        image = labelled([(100, 100, 30, 10, 1), (10, 50, 20, 12, angle)], "aa", tmp_path / "a.png")
        data = take_fingerprint([image] * 10, oriented=True)
        assert choose(data, True, False, False).cut == cut
    assert choose(replace(data, cuts_upright=True), True, True, False).cut == "whole"


def test_scores_threshold_and_confusion():
    truth = [(30 * i, 0, 30 * i + 20, 20) for i in range(5)]
    image = labelled(truth, ["a", "a", "b", "b", "b"], ignored=[4])
    boxes = np.array([truth[0], truth[4], truth[2], truth[1], truth[3], (0, 99, 9, 120)], float)
    scores, labels = np.array([0.9, 0.9, 0.8, 0.7, 0.6, 0.2]), np.array([0, 1, 1, 0, 0, 1])
    found = Scores(
        [Example.of(image, Result(boxes, scores, labels, []), dict(a=0, b=1))], "ab", False
    )
    summary = found.summary()
    assert (summary["AP50"], summary["classes"]["b"]["AP50"]) == (75, 50)
    assert (summary["score_thr"], summary["precision"], summary["recall"]) == (0.66, 100, 75)
    assert found.confusion.tolist() == [[2, 0, 0], [0, 1, 1], [0, 0, 0]]


def test_any_text_survives_in_a_config(tmp_path):
    names = ("it's", 'a "b"', "both ' \"", "{{ fileDirname }}", "{{$HOME:x}}", "a\nb\\", "汽车")
    settings = dict(classes=names * 3, one=("a",), odd={"a-b": 1, "in": [None, 0.5]})
    (tmp_path / "a.py").write_text(config_text(settings), encoding="utf-8")
    assert Config.fromfile(tmp_path / "a.py").to_dict() == settings


def test_cached_windows_equal_decoded_ones_and_keep_their_upright_labels(tmp_path):
    image = np.zeros((400, 600, 3), np.uint8)
    image[100:160, 300:380] = 255
    cv2.imwrite(str(tmp_path / "a.png"), image)
    load, labels = dict(type="LoadImageFromFile"), dict(type="LoadAnnotations")
    resize = dict(type="equiplug.ExactResize", factor=0.5)
    cached = dict(type="equiplug.LoadResized", load=load, resize=resize, cache=tmp_path / "cache")
    window = dict(type="equiplug.RandomWindow", size=64, turn=False, on_object=1, cut="upright")
    init_default_scope("mmdet")
    instances = [dict(bbox=[300, 100, 380, 160], bbox_label=0, ignore_flag=0)]
    entry = dict(img_path=str(tmp_path / "a.png"), height=400, width=600, instances=instances)
    for seed in range(5):
        found = []
        for steps in ([load, labels, resize, window], [labels, cached, window]):
            np.random.seed(seed)
            found.append(Compose(steps)(dict(entry)))
        assert (found[0]["img"] == found[1]["img"]).all()
        x, y, w, h = cv2.boundingRect((found[1]["img"][..., 0] > 135).astype(np.uint8))
        np.testing.assert_allclose(found[1]["gt_bboxes"].numpy(), [[x, y, x + w, y + h]], atol=1)
    assert len(list((tmp_path / "cache").iterdir())) == 1
