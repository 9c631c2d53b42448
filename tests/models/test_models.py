import importlib
import subprocess
import sys

import pytest
import torch
from detectors import build, roll_agreement
from helpers import COLOR_CONFIG, HIT_UAV_CONFIG, equivariance_error, randn, relative_error
from mmengine import init_default_scope

import equiplug
from equiplug import models, nn

RESNET = dict(_delete_=True, type="mmdet.ResNet", depth=18, base_channels=16, out_indices=(2,))
STOCK_EXTRACTOR = dict(
    _delete_=True,
    type="SingleRoIExtractor",
    roi_layer=dict(type="RoIAlign", output_size=7),
    out_channels=64,
    featmap_strides=[4],
)
STOCK_RPN = dict(
    _delete_=True,
    type="RPNHead",
    in_channels=64,
    anchor_generator=dict(type="AnchorGenerator", scales=[4], ratios=[1.0], strides=[4]),
)
STOCK_HEADS = {"rpn_head": STOCK_RPN, "roi_head.bbox_roi_extractor": STOCK_EXTRACTOR}


def run_python(code):
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_layers_need_no_mm_package():
    run_python(
        "import sys, equiplug.cli, equiplug.nn\n"
        "assert not {'mmcv', 'mmengine', 'mmdet', 'mmrotate'} & set(sys.modules)"
    )


@pytest.mark.parametrize("scope", ["mmdet", "mmrotate"])
@pytest.mark.parametrize(
    ("imports", "prefix"),
    [("", "equiplug."), ("custom_imports = dict(imports=['equiplug.models'])", "")],
    ids=["bare", "custom_imports"],
)
def test_a_new_process_finds_the_parts(scope, imports, prefix):
    config = f"{imports}\nbackbone = dict(type='{prefix}ColorCNN', widths=[4])"
    run_python(
        f"import sys, mmengine, {scope}.registry as registry\n"
        f"mmengine.init_default_scope({scope!r})\n"
        f"cfg = mmengine.Config.fromstring({config!r}, '.py')\n"
        "assert type(registry.MODELS.build(cfg.backbone)).__module__.startswith('equiplug')\n"
        f"assert ('mmrotate' in sys.modules) == {scope == 'mmrotate'}"
    )


@pytest.mark.parametrize("scope", ["mmdet", "mmrotate"])
def test_every_part_has_both_names(scope):
    registries = importlib.import_module(f"{scope}.registry")
    kinds = (
        "MODELS",
        "DATASETS",
        "TRANSFORMS",
        "METRICS",
        "VISUALIZERS",
        "RUNNERS",
        "HOOKS",
        "LOOPS",
        "TASK_UTILS",
        "OPTIM_WRAPPERS",
        "OPTIMIZERS",
    )
    init_default_scope(scope)
    root = importlib.import_module("mmengine.registry")  # MMRotate has no OPTIM_WRAPPERS.
    candidates = [getattr(registries, kind, getattr(root, kind)) for kind in kinds]
    for name in (name for name in dir(models) if name[0].isupper()):
        (registry,) = (r for r in candidates if r.get(name))
        assert registry.get(name) is registry.get(f"equiplug.{name}") is getattr(equiplug, name)
    anchors = dict(type="mmdet.AnchorGenerator", scales=[4], ratios=[1.0], strides=[4])
    head = registries.MODELS.build(
        dict(type="ColorRPNHead", in_channels=4, anchor_generator=anchors)
    )
    assert head([torch.randn(1, 4, 3, 5, 5)])[0][0].shape == (1, 1, 5, 5)


@pytest.mark.parametrize(
    ("changes", "invariant"),
    [
        ({}, True),
        ({"neck": dict(type="equiplug.FeatureAdapter", mode="coset_avg"), **STOCK_HEADS}, True),
        ({"backbone": RESNET, **STOCK_HEADS}, False),
    ],
    ids=["ci", "stock_heads", "plain_control"],
)
def test_detections_are_invariant_to_a_channel_roll(changes, invariant, device):
    detector = build(COLOR_CONFIG, changes).to(device)
    torch.nn.init.normal_(detector.roi_head.bbox_head.fc_cls.weight, std=0.5)
    kept, total = roll_agreement(detector, torch.randint(256, (4, 3, 50, 61), dtype=torch.uint8))
    assert total >= 40
    assert kept == total if invariant else kept < total / 2


@pytest.mark.parametrize("size", [(64, 96), (61, 75), (50, 39)])
def test_clifford_pyramid_turns_with_the_image(size, device):
    detector = build(HIT_UAV_CONFIG).to(device, torch.float64)
    pyramid = torch.nn.Sequential(detector.backbone, detector.neck[0])
    lengths = torch.nn.Sequential(pyramid, models.FeatureAdapter("lengths"))
    x = randn(2, 1, *size, device=device)
    for network, turn in [(pyramid, nn.turn_field), (lengths, nn.turn_image)]:
        for turned, upright in zip(network(nn.turn_image(x)), network(x), strict=True):
            assert relative_error(turned, turn(upright)) < 1e-10
    control = torch.nn.Conv2d(1, 4, 3, stride=2).to(device, torch.float64)
    assert equivariance_error(control, x, nn.turn_image, nn.turn_image) > 0.1


@pytest.mark.parametrize(
    ("mode", "channels"), [("coset_max", 9), ("coset_avg", 9), ("lengths", 9), ("components", 18)]
)
def test_adapter_output_is_contiguous(mode, channels):
    x = nn.SteerableCliffordConv2d(2, 9, 1)(torch.randn(2, 2, 2, 4, 5))
    (out,) = models.FeatureAdapter(mode)([x])
    assert out.shape == (2, channels, 4, 5)
    assert out.is_contiguous()


@pytest.mark.parametrize(
    ("config", "changes", "message"),
    [
        (COLOR_CONFIG, {"data_preprocessor.mean": [123.675, 116.28, 103.53]}, r"mean=\[123.675, "),
        (COLOR_CONFIG, {"data_preprocessor.std": [58.4, 57.1, 57.4]}, "breaks the hue symmetry"),
        (COLOR_CONFIG, {"backbone.rotations": 4}, "ColorRPNHead has rotations=3"),
        (COLOR_CONFIG, {"backbone.widths": (8, 8, 8)}, "ColorRPNHead has in_channels=64"),
        (COLOR_CONFIG, {"backbone.widths": (8, 64)}, r"strides=\(4,\), but .* \(2,\)"),
        (COLOR_CONFIG, {"backbone": RESNET}, "ColorRPNHead takes a group axis"),
        (COLOR_CONFIG, {"rpn_head": STOCK_RPN}, "RPNHead takes scalars .*FeatureAdapter"),
        (
            COLOR_CONFIG,
            {"roi_head.bbox_roi_extractor": STOCK_EXTRACTOR},
            "SingleRoIExtractor takes",
        ),
        (COLOR_CONFIG, {"roi_head.bbox_roi_extractor.mode": "lengths"}, "takes vectors"),
        (COLOR_CONFIG, {"roi_head.bbox_roi_extractor.featmap_strides": [8]}, "featmap_strides"),
        (HIT_UAV_CONFIG, {"data_preprocessor.pad_size_divisor": 32}, "pad_size_divisor=1"),
        (HIT_UAV_CONFIG, {"neck.1.mode": "coset_max"}, "takes a group axis"),
        (HIT_UAV_CONFIG, {"neck.1.mode": "max"}, "mode must be one of"),
        (HIT_UAV_CONFIG, {"neck": None}, "OrientedRPNHead takes scalars"),
        (HIT_UAV_CONFIG, {"backbone.out_indices": (2, 3)}, "CliffordFPN has in_channels"),
        (HIT_UAV_CONFIG, {"backbone.out_indices": (3, 2)}, "must rise"),
        (
            HIT_UAV_CONFIG,
            {"backbone": dict(_delete_=True, type="equiplug.ColorCNN", rotations=2)},
            "CliffordFPN takes vectors .* a group axis",
        ),
    ],
)
def test_parts_that_do_not_fit_are_refused_when_built(config, changes, message):
    with pytest.raises(ValueError, match=message):
        build(config, changes)
