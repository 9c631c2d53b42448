import json
import sys

import numpy as np
import pytest
import torch
from safetensors import safe_open
from safetensors.torch import load_file, save_file

from equiplug.apis.detector import Detector
from equiplug.cli import config, main
from equiplug.engine.model_file import read_model, save_model
from equiplug.errors import InputError

META = dict(dataset_meta=dict(classes=("café", "a'b"), image_size=(64, 48), root="/home/me"))


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    cfg = config.read("faster-rcnn_ci_digits-quick")
    cfg.model.roi_head.bbox_head.update(num_classes=2, fc_out_channels=16)
    cfg.model.backbone.init_cfg = dict(type="Pretrained", checkpoint="/home/me/start.pth")
    cfg.predict_cfg = dict(score_thr=0.4, tile=512, overlap=64)
    detector = Detector(cfg, None)
    path = tmp_path_factory.mktemp("model") / "model.safetensors"
    save_model(path, cfg, detector.model.state_dict(), META)
    return path, detector


def edited(path, out, changes=None, **header):
    with safe_open(path, "pt") as file:
        header = file.metadata() | header
    if changes:
        settings = json.loads(header["config"])
        for place, value in changes.items():
            *parents, last = (int(key) if key.isdigit() else key for key in place.split("."))
            part = settings
            for key in parents:
                part = part[key]
            part[last] = value
        header["config"] = json.dumps(settings)
    save_file(load_file(path), out / "edited.safetensors", header)
    return out / "edited.safetensors"


def test_the_file_gives_the_same_detections(saved):
    path, original = saved
    cfg, checkpoint = read_model(path)
    assert cfg.model.backbone.widths == (16, 16, 64)
    assert cfg.model.rpn_head.anchor_generator.scales == [3, 5, 8]
    assert cfg.predict_cfg == dict(score_thr=0.4, tile=512, overlap=64)
    assert checkpoint["meta"]["dataset_meta"] == dict(classes=("café", "a'b"), image_size=(64, 48))
    image = original.sample_image(48, 64)
    before, after = original(image), Detector(cfg, str(path))(image)
    assert len(before.scores)
    np.testing.assert_array_equal(before.boxes, after.boxes)
    np.testing.assert_array_equal(before.scores, after.scores)


def test_no_path_leaks(saved):
    with safe_open(saved[0], "pt") as file:
        text = str(file.metadata())
    assert "CocoFileMetric" in text
    assert "/" not in text


@pytest.mark.parametrize(
    ("place", "value", "cause"),
    [
        ("model.backbone.type", "colorsys.rgb_to_hls", "backbone.type"),
        ("model.backbone.type", "equiplug.errors.InputError", "backbone.type"),
        ("model.backbone.type", "MaxIoUAssigner", "backbone.type"),
        ("model.backbone", dict(type="BertModel"), "backbone.type"),
        ("model.rpn_head", dict(type="ATSSVLFusionHead"), "rpn_head.type"),
        ("model.type", "KnowledgeDistillationSingleStageDetector", "model.type"),
        ("model.test_cfg.rcnn.nms.type", "print('ran')", "nms.type"),
        ("model.test_cfg.rcnn.nms", [["type", "print"]], "plain word"),
        ("model.roi_head.bbox_roi_extractor.roi_layer.type", "info", "roi_layer.type"),
        ("model._scope_", "colorsys", "_scope_"),
        ("default_scope", "colorsys", "default_scope"),
        ("custom_imports", dict(imports=["colorsys"]), "custom_imports"),
        ("model.backbone.init_cfg", dict(checkpoint="weights"), "init_cfg"),
        ("model.backbone.pooling", "../other", "plain word"),
        ("test_pipeline.0.backend_args", dict(backend="local"), "backend_args"),
        ("test_pipeline.1", dict(type="RandomSamplingNegPos"), "test_pipeline.type"),
        ("test_pipeline.1", dict(type="TestTimeAug", transforms=[]), "test_pipeline.type"),
        ("test_evaluator", dict(type="DumpResults"), "test_evaluator.type"),
        ("test_pipeline.2.scale_factor", 1000, "limit is 16"),
        ("model.backbone.rotations", 10**4, "limit is 128"),
        ("model.roi_head.bbox_head.fc_out_channels", 30000, "far more weights"),
        ("model", dict(type="ResNet", depth=18, base_channels=1), "not a detector"),
    ],
)
def test_a_strangers_config_is_refused(saved, tmp_path, monkeypatch, place, value, cause):
    monkeypatch.delitem(sys.modules, "colorsys", raising=False)
    with pytest.raises(InputError, match=cause):
        read_model(edited(saved[0], tmp_path, {place: value}))
    assert "colorsys" not in sys.modules


@pytest.mark.parametrize(
    ("header", "cause"),
    [
        (dict(equiplug_model_format="2"), "format 2"),
        (dict(config="[" * 10**5), "cannot load"),
        (dict(config=" " * 2**21), "limit"),
        (dict(dataset_meta='{"classes": [1]}'), "classes"),
    ],
)
def test_a_bad_header_is_refused(saved, tmp_path, header, cause):
    with pytest.raises(InputError, match=cause):
        read_model(edited(saved[0], tmp_path, **header))


def test_other_files_are_refused(saved, tmp_path):
    path = tmp_path / "other.safetensors"
    path.write_bytes(saved[0].read_bytes()[:-9])
    with pytest.raises(InputError, match=r"other\.safetensors"):
        read_model(path)
    save_file(dict(x=torch.ones(1)), path)
    with pytest.raises(InputError, match="weights alone"):
        read_model(path)


def test_diverged_weights_leave_the_old_file(saved):
    path, detector = saved
    before, weights = path.read_bytes(), detector.model.state_dict()
    weights["rpn_head.rpn_cls.bias"] = weights["rpn_head.rpn_cls.bias"] * torch.nan
    with pytest.raises(InputError, match="NaN"):
        save_model(path, read_model(path)[0], weights, META)
    assert path.read_bytes() == before


def test_check_takes_a_model_file(saved, tmp_path, capsys):
    main(["check", str(saved[0]), "--work-dir", str(tmp_path)])
    assert "holds" in capsys.readouterr().out
