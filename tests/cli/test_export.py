"""``equiplug export``, on small untrained detectors."""

import json
import math
import runpy

import cv2
import numpy as np
import onnx
import onnxruntime
import pytest
import torch
from detectors import build
from helpers import COLOR_CONFIG, ROOT, SCENES_CONFIG, refusal, relative_error
from matplotlib.cbook import get_sample_data
from mmengine import Config

import equiplug
from equiplug.apis.detector import Detections, Detector
from equiplug.apis.export import whole
from equiplug.apis.export.check import count_agreeing
from equiplug.cli import main

PHOTO = cv2.imread(str(get_sample_data("grace_hopper.jpg", asfileobj=False)))
CLASSES = ["car", "vélo", 'a "van"']
NARROW_RESNET = dict(stem_channels=8, base_channels=8, init_cfg=None)
ORIENTED = {
    "backbone.depths": (0, 0, 1),
    "rpn_head": dict(heading=True, depth=1),
    "roi_head": dict(heading=True, num_classes=3, hidden=32, pixel_net=NARROW_RESNET),
    "test_cfg.rpn": dict(score_thr=0, max_per_img=2),
    "test_cfg.rcnn": dict(passes=2, max_per_img=2, score_thr=0.01),
}
UPRIGHT = {
    "backbone": NARROW_RESNET,
    "neck.in_channels": [16, 32],
    "data_preprocessor.pad_size_divisor": 8,
    "roi_head.bbox_head": dict(num_classes=3, reg_class_agnostic=False),
    "test_cfg.rpn.max_per_img": 2,
    "test_cfg.rcnn.max_per_img": 2,
}


def export(*arguments):
    main(["export", *map(str, arguments)])


def untrained(folder, config, changes, pipeline=None):
    """A config and a checkpoint of random weights, whose features have a usual size."""
    cfg = Config.fromfile(config)
    if pipeline:
        cfg.test_dataloader = dict(dataset=dict(pipeline=pipeline, metainfo=dict(classes=CLASSES)))
    torch.manual_seed(0)
    model = build(cfg, changes, init=False)
    for module in model.modules():
        module.momentum = 1
    image = torch.from_numpy(PHOTO[100:400:3, 100:400:3]).permute(2, 0, 1)
    image = image[:1] if len(cfg.model.data_preprocessor.get("mean", "rgb")) == 1 else image
    with torch.no_grad():
        model.rpn_head(model.extract_feat(model.data_preprocessor(dict(inputs=[image]))["inputs"]))
    cfg.dump(folder / "config.py")
    torch.save(dict(state_dict=model.state_dict()), folder / "weights.pth")
    return folder / "config.py", folder / "weights.pth"


def pipeline(color_type, **resize):
    load = dict(type="LoadImageFromFile", color_type=color_type)
    return [load, dict(type="equiplug.ExactResize", **resize), dict(type="mmdet.PackDetInputs")]


def exported(folder, score_thr, *detector):
    """The folder of a model file with a threshold of its own, and of the graph made from it."""
    export(
        *untrained(folder, *detector),
        "--out",
        folder / "model.safetensors",
        "--score-thr",
        score_thr,
    )
    export(folder / "model.safetensors", "--out", folder / "model.onnx")
    return folder


@pytest.fixture(scope="module")
def oriented(tmp_path_factory):
    config = ROOT / "configs/_base_/fit-clifford-rcnn.py"
    steps = pipeline("grayscale", factor=0.5)
    return exported(tmp_path_factory.mktemp("oriented"), 0.2, config, ORIENTED, steps)


@pytest.fixture(scope="module")
def upright(tmp_path_factory):
    steps = pipeline("color", longest_side=64, antialias=True)
    config = ROOT / "configs/_base_/fit-faster-rcnn.py"
    return exported(tmp_path_factory.mktemp("upright"), 0.25, config, UPRIGHT, steps)


def in_onnxruntime(folder):
    session = onnxruntime.InferenceSession(folder / "model.onnx")
    return lambda image: Detections(*session.run(None, dict(image=np.ascontiguousarray(image))))


def domains(graph):
    for node in graph.node:
        yield node.domain
        for attribute in node.attribute:
            yield from domains(attribute.g)


@pytest.mark.parametrize("kind", ["oriented", "upright"])
def test_the_graph_finds_what_the_model_file_finds(kind, request):
    folder = request.getfixturevalue(kind)
    assert set(domains(onnx.load(folder / "model.onnx").graph)) == {""}
    predictor, detect = equiplug.load(folder / "model.safetensors"), in_onnxruntime(folder)
    for image in (PHOTO[100:377, 120:451], PHOTO[150:261, 200:297], PHOTO[200:223, 100:301]):
        result, found = predictor(image), detect(image)
        expected = Detections(result.boxes, result.scores, result.labels)
        assert len(found.scores) == pytest.approx(len(result), rel=0.02)
        assert count_agreeing(expected, found, predictor.heading) >= 0.98 * len(result) > 2
        assert found.scores.min() >= predictor.score_thr
        assert np.all(np.diff(found.scores) <= 0)
    if kind == "upright":  # its scores lie on both sides of the threshold
        assert len(equiplug.load(folder / "model.safetensors", score_thr=0.1)(image)) > len(result)
    for image in (PHOTO[:1, :1], PHOTO[:3], np.full((70, 90, 3), 9, np.uint8)):
        assert (
            detect(image).boxes.shape == predictor(image).boxes.shape == (0, found.boxes.shape[1])
        )


def test_the_graphs_boxes_follow_a_rotation(oriented):
    detect, image = in_onnxruntime(oriented), PHOTO[100:377, 120:451]
    before, after = detect(image), detect(np.rot90(image, -1))
    x, y, w, h, angle = before.boxes.T
    moved = before._replace(boxes=np.stack([len(image) - y, x, w, h, angle + math.pi / 2], 1))
    assert count_agreeing(moved, after, heading=True) == len(after.scores) > 5
    reversed_ = moved._replace(boxes=moved.boxes + np.float32([0, 0, 0, 0, math.pi]))
    assert count_agreeing(reversed_, after, True) == count_agreeing(before, after, True) == 0


def test_the_example_names_the_objects(oriented, capsys, monkeypatch):
    session = onnxruntime.InferenceSession(oriented / "model.onnx")
    metadata = session.get_modelmeta().custom_metadata_map
    assert (json.loads(metadata["classes"]), metadata["score_thr"]) == (CLASSES, "0.2")
    cv2.imwrite(str(oriented / "a.png"), PHOTO[::3, ::3])
    monkeypatch.setattr("sys.argv", ["", str(oriented / "model.onnx"), str(oriented / "a.png")])
    runpy.run_path(str(ROOT / "examples/onnx_detect.py"))
    names = [line.split(" 0.")[0] for line in capsys.readouterr().out.splitlines()]
    assert names == [CLASSES[i] for i in in_onnxruntime(oriented)(PHOTO[::3, ::3]).labels] != []


def test_a_graph_that_disagrees_is_not_written(upright, capsys, monkeypatch):
    resize, out = whole.exact_resize, upright / "wrong.onnx"
    monkeypatch.setattr(whole, "exact_resize", lambda *args: resize(*args).flip(0))
    # No box reaches this threshold, and still the check has some to compare.
    words = "export", upright / "model.safetensors", "--out", out, "--score-thr", 0.99
    assert "agrees with torch on only" in refusal(capsys, *words)
    assert not out.exists()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["--out", "weights.pth"], "must end in .onnx or .safetensors"),
        (["--out", "model.safetensors"], "would replace the weights"),
        (["--out", "a.safetensors", "--trunk"], "are for ONNX"),
        (["--out", "a.onnx", "--score-thr", "30"], "from 0 to 1"),
        (["--out", "a.onnx", "--score-thr", "0.5", "--trunk"], "raw maps"),
    ],
)
def test_bad_options_are_refused(options, message, upright, capsys, monkeypatch):
    monkeypatch.chdir(upright)
    assert message in refusal(capsys, "export", "model.safetensors", *options)


COLOR_FPN = {
    "backbone": dict(NARROW_RESNET, depth=18),
    "neck": dict(in_channels=[8, 16, 32, 64], out_channels=8),
    "rpn_head": dict(in_channels=8, feat_channels=8),
    "roi_head": dict(bbox_roi_extractor=dict(out_channels=8), bbox_head=dict(in_channels=8)),
}


@pytest.mark.parametrize(
    "detector",
    [
        (COLOR_CONFIG, {}),
        (SCENES_CONFIG, {}),
        (
            ROOT / "configs/color/faster-rcnn_ci-r50_color-fpn_1x_coco.py",
            COLOR_FPN,
            pipeline("color", factor=1),
        ),
    ],
    ids=lambda detector: detector[0].stem,
)
def test_other_detectors_give_their_trunk_at_any_size(detector, tmp_path):
    config, weights = untrained(tmp_path, *detector)
    cv2.imwrite(str(tmp_path / "a.png"), PHOTO[::4, ::4])
    cv2.imwrite(str(tmp_path / "b.png"), PHOTO[150:289, 100:307])
    export(config, weights, "--out", tmp_path / "model.onnx", "--images", tmp_path / "a.png")

    assert set(domains(onnx.load(tmp_path / "model.onnx").graph)) == {""}
    detector = Detector(Config.fromfile(config), str(weights), "cpu")
    images = detector.inputs(detector.read(tmp_path / "b.png"))
    images = torch.cat([images, images.flip(3)])
    session = onnxruntime.InferenceSession(tmp_path / "model.onnx")
    found = session.run(None, dict(images=images.numpy()))
    with torch.no_grad():
        maps = detector.model.extract_feat(images)
        last = detector.model.rpn_head(maps)[-1][-1]
    assert relative_error(torch.from_numpy(found[0]), maps[0]) < 1e-4
    assert relative_error(torch.from_numpy(found[-1]), last) < 1e-4
