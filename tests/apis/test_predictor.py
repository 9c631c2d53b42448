"""The detector as Python programs call it: crowds, tiles, scales and kinds of input."""

import cv2
import numpy as np
import pytest
import torch
from blobs import blob_config, squares
from helpers import ROOT
from mmengine import Config
from PIL import Image

import equiplug
from equiplug.apis.detector import Detector
from equiplug.apis.drawing import class_colour, draw
from equiplug.apis.predictor import Predictor
from equiplug.errors import InputError
from equiplug.structures.boxes import to_quads


def assert_finds(result, centres):
    found = sorted(to_quads(result.boxes).mean(axis=1).round().tolist())
    np.testing.assert_allclose(found, sorted(centres.tolist()), atol=1)


@pytest.mark.parametrize("oriented", [False, True])
def test_no_cap_drops_objects_from_a_crowd(oriented):
    image, centres = squares(25, 25)
    cfg = blob_config(oriented)
    assert len(Detector(cfg, None)(image).boxes) == 10
    predictor = Predictor(cfg, None)
    assert_finds(predictor(image), centres)
    assert predictor.detector.model.rpn_head.test_cfg == cfg.model.test_cfg.rpn


def test_the_caps_of_clifford_rcnn_are_lifted():
    cfg = Config.fromfile(ROOT / "configs/oriented/clifford-dense_hit-uav.py")
    cfg.model.test_cfg.update(score_thr=0, nms_pre=20, max_per_img=20)
    capped = Detector(cfg, None)
    image = capped.sample_image(600, 600)
    assert len(capped(image).boxes) == 20
    assert len(Predictor(cfg, None, score_thr=0)(image)) > 60


def test_tiles_reach_the_network_at_the_scale_of_training():
    image, centres = squares(9, 14, side=20)
    fixed, trained = dict(scale=(160, 160)), dict(image_size=(320, 320), longest_side=320)
    for tile in (None, 200):
        assert_finds(Predictor(blob_config(True, fixed, trained), None, tile=tile)(image), centres)
    # A photograph's objects grow with it, so it is resized whole unless tiles are asked for.
    upright = blob_config(False, fixed, trained)
    assert_finds(Predictor(upright, None, tile=200)(image), centres)
    photograph, centres = squares(4, 4, side=70)
    assert len(Predictor(upright, None)(photograph)) == len(centres)


def test_an_unknown_scale_is_asked_for_or_measured(tmp_path):
    image, centres = squares(12, 12)
    cfg = blob_config(True, dict(scale=(160, 160)))
    with pytest.raises(InputError, match=r"shrink this image 3\.0 times.*--tile"):
        Predictor(cfg, None)(image)
    assert_finds(Predictor(cfg, None, tile=160)(image), centres)
    cv2.imwrite(str(tmp_path / "a.png"), image[:160, :160])
    dataset = dict(type="equiplug.OrientedDataset", data_prefix=dict(img_path=str(tmp_path)))
    cfg.train_dataloader = dict(dataset=dataset)
    assert_finds(Predictor(cfg, None)(image), centres)


def test_a_view_at_another_resolution_can_be_matched():
    image, centres = squares(4, 4, side=40)
    cfg = blob_config(metainfo=dict(image_size=(160, 160), longest_side=160))
    as_it_is = Predictor(cfg, None)
    assert (len(as_it_is(image)), as_it_is.is_unusual_size(640)) == (0, True)
    assert not as_it_is.is_unusual_size(200)
    assert_finds(Predictor(cfg, None, match_size=True)(image), centres)


def test_every_kind_of_input_gives_the_same_result(tmp_path):
    image, centres = squares(2, 3)
    cv2.imwrite(str(tmp_path / "a.png"), image)
    deep = image.astype(np.uint16) * 9 + 29000
    inputs = [tmp_path / "a.png", str(tmp_path / "a.png"), Image.fromarray(image[..., ::-1])]
    inputs += [image, image[..., 0], deep, Image.fromarray(deep[..., 0]), image / 255]
    predictor = Predictor(blob_config(), None)
    for result in predictor(inputs):
        assert_finds(result, centres)
        assert (result.names, result.labels.tolist()) == (["small car"] * 6, [0] * 6)
    with pytest.raises(InputError, match=r"\(3, 80, 120\)"):
        predictor(image.transpose(2, 0, 1))
    with pytest.raises(TypeError, match="Tensor"):
        predictor(torch.zeros(8, 8))
    with pytest.raises(InputError, match="not a model file"):
        equiplug.load(tmp_path / "epoch_1.pth")


@pytest.mark.parametrize(
    "name",
    ["color/faster-rcnn_ci_digits-quick", "oriented/oriented-rcnn_clifford_hit-uav-quick"],
)
def test_tiny_images_give_no_detections_and_narrow_ones_no_error(name):
    cfg = Config.fromfile(ROOT / f"configs/{name}.py")
    cfg.test_dataloader.dataset.metainfo.update(image_size=(640, 512), longest_side=640)
    predictor = Predictor(cfg, None, score_thr=0.99)
    for shape in [(1, 1), (3, 4000), (9, 9), (10, 900)]:
        result = predictor(predictor.detector.sample_image(*shape))
        assert result.boxes.shape == (0, 5 if predictor.oriented else 4)


def test_wide_networks_get_smaller_tiles():
    tiles = {}
    for name in ("ci_digits-quick", "st_digits"):
        cfg = Config.fromfile(ROOT / f"configs/color/faster-rcnn_{name}.py")
        tiles[name] = Predictor(cfg, None)._tiles.tile
    assert tiles == {"ci_digits-quick": 1024, "st_digits": 384}


def test_a_crowd_keeps_its_objects_in_view_and_names_each_class():
    centres = np.mgrid[10:200:14, 10:200:14].reshape(2, -1).T
    boxes, labels = np.c_[centres, np.tile([12, 8, 0], (len(centres), 1))], np.arange(196) // 98
    picture = np.zeros((200, 200, 3), np.uint8)
    draw(picture, to_quads(boxes), labels, ["Straße 0.90"] * 196, heading=False)
    assert (picture[centres[:, 1], centres[:, 0]].max(axis=1) < 99).mean() > 0.9
    for label in (0, 1):  # Lines are blended with the ground, so only a tag has the pure colour.
        assert (picture == class_colour(label)).all(axis=2).sum() > 300
    assert len({class_colour(label) for label in range(30)}) == 30
