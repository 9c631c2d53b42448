"""Stock detectors that are made invariant by ColorBackbone or ColorPreprocessor."""

import copy
import pickle

import pytest
import torch
from detectors import batch_of, build
from helpers import relative_error

from equiplug.cli import main

FEW = dict(test_cfg=dict(max_per_img=20))
#: A stock config, what makes it small, and a module through which all features pass.
STOCK = dict(
    CSPNeXt=("rtmdet/rtmdet_tiny_8xb32-300e_coco", FEW, "stage1"),
    CSPDarknet=("yolox/yolox_nano_8xb8-300e_coco", {}, "stem"),
    SwinTransformer=(
        "swin/retinanet_swin-t-p4-w7_fpn_1x_coco",
        dict(
            FEW,
            backbone=dict(embed_dims=24, depths=(1, 2, 1, 1)),
            neck=dict(in_channels=[48, 96, 192], out_channels=8),
            bbox_head=dict(in_channels=8, feat_channels=8),
        ),
        "stages.0",
    ),
    ResNet=(
        "dcn/faster-rcnn_r50-dconv-c3-c5_fpn_1x_coco",
        dict(
            backbone=dict(base_channels=4, zero_init_residual=False),
            neck=dict(in_channels=[16, 32, 64, 128]),
            roi_head=dict(bbox_head=dict(fc_out_channels=8)),
            train_cfg=dict(rcnn=dict(sampler=dict(num=8))),
            test_cfg=dict(rpn=dict(max_per_img=8)),
        ),
        "layer2",
    ),
)


def config(folder, name, **backbone):
    base, small, _ = STOCK[name]
    model = dict(small, backbone=dict(small.get("backbone", {}), init_cfg=None))
    if backbone:
        model["backbone"].update(type="equiplug.ColorBackbone", **backbone)
    path = folder / f"{name}_{len(backbone)}.py"
    path.write_text(f"_base_ = 'mmdet::{base}.py'\nmodel = {model}")
    return path


def features(detector, images):
    return detector.eval().backbone(detector.data_preprocessor(batch_of(images))["inputs"])[-1]


@pytest.mark.parametrize("name", STOCK)
def test_it_loads_a_stock_detector_and_trains(name, tmp_path):
    stock = build(config(tmp_path, name))
    ours = build(config(tmp_path, name, backbone=dict(type=name)))
    images = torch.randint(256, (2, 3, 96, 96), dtype=torch.uint8)
    with torch.no_grad():
        for module in stock.modules():  # Or an untrained network's features would fade.
            module.momentum = 1
        stock.train().backbone(stock.data_preprocessor(batch_of(images))["inputs"])
        ours.load_state_dict(stock.state_dict())
        shifts = torch.stack([features(stock, images.roll(steps, 1)) for steps in range(3)])
        assert relative_error(shifts[1], shifts[0]) > 0.01
        assert relative_error(features(ours, images), shifts.amax(0)) < 1e-3
    losses = ours.train()(**ours.data_preprocessor(batch_of(images)), mode="loss")
    ours.parse_losses(losses)[0].backward()
    grads = [p.grad for p in ours.backbone.parameters() if p.requires_grad]
    assert all(grad.isfinite().all() for grad in grads)
    assert any(grad.any() for grad in grads)


@pytest.mark.parametrize("name", STOCK)
def test_check_passes_with_early_pooling(name, tmp_path, capsys):
    path = config(tmp_path, name, backbone=dict(type=name), pool_after=STOCK[name][2])
    small = "test_dataloader.dataset.pipeline.1.scale=(160,160)"
    main(["check", str(path), "--work-dir", str(tmp_path), "--cfg-options", small])
    assert "The symmetry holds from pixels to boxes" in capsys.readouterr().out


@pytest.mark.parametrize("twin", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
@torch.no_grad()
def test_a_copy_runs_on_its_own_weights(twin, tmp_path):
    path = config(tmp_path, "CSPDarknet", backbone=dict(type="CSPDarknet"), pool_after="stem")
    backbone, images = build(path).backbone, 255 * torch.rand(2, 3, 64, 64)
    expected, other = backbone(images)[0], twin(backbone)
    next(backbone.parameters()).normal_()
    assert torch.equal(other(images)[0], expected)
    assert relative_error(backbone(images)[0], expected) > 0.1


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        (dict(pool_after="layer1"), "CSPDarknet has stem, stage1"),
        (dict(backbone="CSPDarknet"), "backbone must be like"),
        (dict(pooling=None), "pooling must be"),
    ],
)
def test_what_cannot_work_is_refused(changes, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        build(config(tmp_path, "CSPDarknet", **dict(backbone=dict(type="CSPDarknet")) | changes))


def test_padding_stays_out_of_the_preprocessors_statistics(tmp_path):
    path, images = config(tmp_path, "ResNet"), 100 * torch.rand(1, 3, 50, 41)
    relit = images * torch.tensor([[[0.6]], [[2.0]], [[1.1]]]) + 20
    both = {"data_preprocessor.type": "equiplug.ColorPreprocessor", "data_preprocessor.hue": True}
    ours, stock = (build(path, changes).data_preprocessor for changes in (both, {}))

    def error(preprocessor, changed):
        return relative_error(*(preprocessor(batch_of(x))["inputs"] for x in (changed, images)))

    assert ours(batch_of(images))["inputs"].shape[2:] == (64, 64)
    for changed in (relit, relit.roll(1, 1)):
        assert error(ours, changed) < 1e-4 < 0.1 < error(stock, changed)
