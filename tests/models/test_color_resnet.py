from functools import partial

import pytest
import torch
import torchvision
from detectors import batch_of, build, roll_agreement
from helpers import ROOT, relative_error
from safetensors.torch import save_file

from equiplug import nn
from equiplug.models import ColorFPN, ColorResNet

CONFIGS = ROOT / "configs/color"
SWAPPED = CONFIGS / "faster-rcnn_ci-r50_fpn_1x_coco.py"
NARROW = {
    "backbone.init_cfg": None,
    "backbone.base_channels": 4,
    "backbone.zero_init_residual": False,
    "neck.in_channels": [16, 32, 64, 128],
}
TWO_LINES = {
    f"data_preprocessor.{k}": v for k, v in dict(mean=None, std=None, pad_value=114).items()
}
MEAN, STD = (torch.tensor(v).view(3, 1, 1) for v in ([0.485, 0.456, 0.406], [0.229, 0.224, 0.225]))


def pixels(*shape):
    return 255 * torch.rand(*shape, dtype=torch.float64)


def trained_looking(depth):
    plain = torchvision.models.get_model(f"resnet{depth}").eval()
    for name, tensor in plain.state_dict().items():
        if tensor.dim() == 1:
            tensor.uniform_(*((-0.1, 0.1) if name.endswith(("bias", "mean")) else (0.5, 1)))
    return plain


def plain_features(plain, images):
    x = plain.maxpool(plain.relu(plain.bn1(plain.conv1((images / 255 - MEAN) / STD))))
    for stage in (plain.layer1, plain.layer2, plain.layer3, plain.layer4):
        yield (x := stage(x))


def lifted(path, depth, **options):
    backbone = ColorResNet(depth, init_cfg=dict(type="Pretrained", checkpoint=str(path)), **options)
    backbone.init_weights()
    backbone.eval()
    return backbone


@pytest.mark.parametrize(
    ("depth", "rotations", "mix", "save", "name"),
    [
        (18, 3, False, torch.save, "a.pth"),
        (18, 4, True, save_file, "a.safetensors"),
        (50, 3, False, torch.save, "a.pth"),
    ],
)
@torch.no_grad()
def test_each_slice_is_the_plain_network_on_a_turned_image(
    depth, rotations, mix, save, name, tmp_path
):
    plain, images = trained_looking(depth), pixels(2, 3, 45, 37).float()
    save(plain.state_dict(), tmp_path / name)
    maps = lifted(tmp_path / name, depth, rotations=rotations, mix=mix, pool_after=None)(images)
    for g in (0, 1):
        expected = plain_features(plain, nn.turn_hue(images, -g, rotations))
        assert all(
            relative_error(x[:, :, g], y) < 1e-5 for x, y in zip(maps, expected, strict=True)
        )


def test_init_cfg_entries_without_effect_are_refused():
    pretrained = dict(type="Pretrained", checkpoint="a.pth")
    with pytest.raises(ValueError, match="remove its other entries"):
        ColorResNet(18, base_channels=2, init_cfg=[pretrained, dict(type="Xavier")]).init_weights()
    with pytest.raises(TypeError, match="prefx"):
        ColorResNet(18, base_channels=2, init_cfg=dict(pretrained, prefx="a")).init_weights()


def test_timms_names_for_a_deep_stem(tmp_path):
    options = dict(deep_stem=True, avg_down=True, base_channels=4)
    weights = ColorResNet(18, **options).state_dict()
    renamed = {k.replace("stem.7", "bn1").replace("stem", "conv1"): v for k, v in weights.items()}
    save_file(renamed, tmp_path / "a.safetensors")
    loaded = lifted(tmp_path / "a.safetensors", 18, **options).state_dict()
    assert all(torch.equal(loaded[key], value) for key, value in weights.items())


@pytest.mark.parametrize(("saved", "depth"), [(18, 34), (34, 18), (18, 50)])
def test_checkpoint_of_another_depth_is_refused(saved, depth, tmp_path):
    torch.save(trained_looking(saved).state_dict(), tmp_path / "a.pth")
    with pytest.raises(ValueError, match=r"a\.pth does not fit"):
        lifted(tmp_path / "a.pth", depth)


@pytest.mark.parametrize("depth", [18, 34, 50, 101])
@pytest.mark.parametrize("pool_after", [0, 2, 4])
@pytest.mark.parametrize("mix", [False, True])
def test_pooled_outputs_are_invariant_and_as_declared(depth, pool_after, mix):
    backbone = ColorResNet(depth, 4, pool_after, mix=mix, base_channels=2, norm_eval=False).double()
    images = pixels(2, 3, 64, 64)
    maps = backbone(images)
    declared = zip(backbone.produces.channels, backbone.produces.strides, strict=True)
    assert [x.shape for x in maps] == [(2, c, 64 // s, 64 // s) for c, s in declared]
    assert all(x.is_contiguous() for x in maps)
    for turned, x in zip(backbone(nn.turn_hue(images, 1, 4)), maps, strict=True):
        assert relative_error(turned, x) < 1e-9


@pytest.mark.parametrize("mix", [False, True])
@pytest.mark.parametrize("rotations", [3, 5])
def test_pyramid_is_equivariant_before_and_after_training(mix, rotations):
    options = dict(base_channels=4, norm_eval=False, with_cp=True, frozen_stages=1)
    backbone = ColorResNet(18, rotations, None, mix=mix, **options)
    neck = ColorFPN((4, 8, 16, 32), 6, 5, rotations, mix, add_extra_convs="on_output")
    network, images = torch.nn.Sequential(backbone, neck).double().train(), pixels(2, 3, 53, 70)
    assert neck.accept(backbone.produces).strides == (4, 8, 16, 32, 64)
    turn = partial(nn.turn_hue, rotations=rotations)
    for _ in range(2):
        levels = network(images)
        for turned, x in zip(network(turn(images)), levels, strict=True):
            assert relative_error(turned, nn.roll_group(x)) < 1e-10
        sum(x.square().mean() for x in levels).backward()
        torch.optim.SGD(network.parameters(), lr=0.05).step()
    for name, parameter in backbone.named_parameters():
        assert (parameter.grad is None) == name.startswith(("conv1", "bn1", "layer1"))
    control = trained_looking(18).double()
    assert relative_error(*(next(plain_features(control, x)) for x in (turn(images), images))) > 0.1


@pytest.mark.parametrize(
    ("base", "changes"),
    [("r50-caffe_fpn", {}), ("r50_fpn", {}), ("r50_fpn", TWO_LINES)],
    ids=["caffe", "torchvision", "released"],
)
@torch.no_grad()
def test_a_stock_configs_normalisation_carries_over(base, changes, tmp_path):
    path = tmp_path / "stock.py"
    path.write_text(f"_base_ = 'mmdet::faster_rcnn/faster-rcnn_{base}_1x_coco.py'")
    small = NARROW | {"roi_head.bbox_head.fc_out_channels": 8, "neck.out_channels": 8}
    swap = {"backbone.type": "equiplug.ColorResNet", "backbone.pool_after": 4}
    stock, ours = build(path, small), build(path, small | changes | swap)
    ours.load_state_dict(stock.state_dict())

    def features(detector, images):
        inputs = detector.eval().data_preprocessor(batch_of(images))["inputs"]
        return detector.backbone(inputs)[-1]

    images = torch.randint(256, (1, 3, 64, 64), dtype=torch.uint8)
    shifts = torch.stack([features(stock, images.roll(steps, 1)) for steps in range(3)])
    assert relative_error(shifts[1], shifts[0]) > 0.01
    assert relative_error(features(ours, images), shifts.amax(0)) < 1e-5
    padded = images[..., :50, :41]
    assert relative_error(features(ours, padded.roll(1, 1)), features(ours, padded)) < 1e-5


def test_sync_batch_norm():
    backbone = ColorResNet(18, mix=True, base_channels=2, norm_cfg=dict(type="SyncBN"))
    norms = [m for m in backbone.modules() if isinstance(m, torch.nn.modules.batchnorm._BatchNorm)]
    assert len(norms) == 20
    assert all(isinstance(norm, torch.nn.SyncBatchNorm) for norm in norms)


@pytest.mark.parametrize(
    "config", sorted(CONFIGS.glob("*_ci-r50_*.py")), ids=lambda path: path.stem
)
def test_shipped_detectors_train_and_are_invariant(config):
    if config.stem.startswith("retinanet"):
        few = {"test_cfg.score_thr": 0, "test_cfg.max_per_img": 20, "bbox_head.stacked_convs": 1}
    else:
        few = {
            "test_cfg.rcnn.score_thr": 0,
            "test_cfg.rpn.max_per_img": 8,
            "train_cfg.rcnn.sampler.num": 8,
        }
    detector = build(config, NARROW | few)
    images = torch.randint(256, (2, 3, 50, 61), dtype=torch.uint8)
    losses = detector(**detector.data_preprocessor(batch_of(images), True), mode="loss")
    detector.parse_losses(losses)[0].backward()
    assert all(p.grad.isfinite().all() for p in detector.parameters() if p.requires_grad)
    kept, total = roll_agreement(detector, images)
    assert kept >= 0.99 * total > 0


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"backbone.mean": [0.0] * 3}, "state them in one place"),
        (TWO_LINES | {"data_preprocessor.bgr_to_rgb": False}, "do not suit BGR.*Remove mean=None"),
        (TWO_LINES | {"backbone.style": "caffe"}, "do not suit caffe"),
        ({"backbone.pool_after": None}, "FPN takes scalars"),
        ({"neck.type": "equiplug.ColorFPN"}, "ColorFPN takes a group axis"),
        (
            {"backbone.pool_after": None, "neck.type": "equiplug.ColorFPN", "neck.rotations": 6},
            "rotations=6",
        ),
        ({"backbone.pool_after": 5}, "pool_after must be"),
    ],
)
def test_parts_that_do_not_fit_are_refused_when_built(changes, message):
    with pytest.raises(ValueError, match=message):
        build(SWAPPED, NARROW | changes)
