"""MMDetection's own inference functions run each family of detector."""

import copy

import cv2
import numpy as np
import pytest
import torch
from detectors import build
from helpers import COLOR_CONFIG, ROOT, SCENES_CONFIG
from mmdet.apis import DetInferencer, inference_detector, init_detector
from mmengine import Config

ORIENTED = ROOT / "configs/oriented"


@pytest.mark.parametrize(
    "config",
    [ORIENTED / "clifford-rcnn_scenes-heading.py", SCENES_CONFIG, COLOR_CONFIG],
    ids=lambda path: path.stem,
)
def test_files_and_arrays_give_the_same_detections_and_a_picture(config, tmp_path):
    cfg = Config.fromfile(config)
    for stage in cfg.model.test_cfg.values():
        stage.update(score_thr=0, max_per_img=3)
    if "pixel_net" in cfg.model.roi_head:
        cfg.model.roi_head.pixel_net.update(init_cfg=None, stem_channels=4, base_channels=4)
    weights, path = str(tmp_path / "model.pth"), str(tmp_path / "image.png")
    meta = dict(dataset_meta=dict(classes=tuple("0123456789")))
    torch.save(dict(state_dict=build(cfg).state_dict(), meta=meta), weights)
    grey = np.random.default_rng(0).integers(256, size=(70, 90), dtype=np.uint8)
    image = cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
    cv2.imwrite(path, image)

    model = init_detector(copy.deepcopy(cfg), weights, device="cpu")
    expected = inference_detector(model, path).pred_instances
    assert len(expected) > 0
    assert torch.equal(inference_detector(model, image).pred_instances.bboxes, expected.bboxes)

    inferencer = DetInferencer(cfg, weights, "cpu", scope=cfg.default_scope, show_progress=False)
    results = inferencer([path, image], return_vis=True, pred_score_thr=0)
    for found, picture in zip(results["predictions"], results["visualization"], strict=True):
        assert torch.equal(torch.tensor(found["bboxes"]), expected.bboxes)
        assert np.ptp(picture, axis=2).any()  # only what is drawn has colour
