"""Clifford R-CNN, whole and part by part."""

import math

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from detectors import build, detections, oriented_batch
from helpers import HIT_UAV_CONFIG, ROOT, PlainControl, equivariance_error, randn, relative_error
from mmdet.structures import DetDataSample
from mmengine import Config

from equiplug import nn
from equiplug.models import CliffordRoIExtractor, CliffordRPNHead, TurnNet, TurnResNet
from equiplug.models.instances import GroundTruth
from equiplug.models.point_pyramid import PointPyramid
from equiplug.models.task_modules import BoxFrameCoder
from equiplug.nn.grid import upsample
from equiplug.structures.boxes import angle_distance
from equiplug.structures.iou import paired_iou
from equiplug.symmetry.symmetries import Rotation

CONFIGS = ROOT / "configs/oriented"
FLAGSHIP, ONE_STAGE = (CONFIGS / f"clifford-{name}_hit-uav.py" for name in ("rcnn", "dense"))
OFFLINE = {"roi_head.pixel_net.init_cfg": None}
HEADING = {"rpn_head.heading": True, "roi_head.heading": True}
AS_IN_FIT = {
    "rpn_head.joint_norm": True,
    "roi_head.batch_norm": True,
    "roi_head.bbox_coder.scale_angle": True,
    "test_cfg.rpn.peaks_only": False,
    "test_cfg.rcnn": dict(passes=2, both_ends=False, prior_weight=0.4),
}
CARS = np.array([[30, 25, 36, 16, 0.4], [60, 50, 30, 14, -2.5]])


def batch(images, boxes=CARS, corners=True):
    return oriented_batch(images, boxes, corners)


def noise(height, width, channels=1):
    return torch.randint(256, (channels, height, width), dtype=torch.uint8)


def losses_of(detector, data):
    losses = detector(**detector.data_preprocessor(data, True), mode="loss")
    total = detector.parse_losses(losses)[0]
    total.backward()
    assert total.isfinite()
    # DistributedDataParallel would wait for ever for a missing gradient.
    assert all(p.grad.isfinite().all() for p in detector.parameters() if p.requires_grad)
    return losses


@pytest.mark.parametrize("channels", [1, 3])
def test_the_pixel_net_runs_channels_last(channels):
    """Otherwise it takes nearly twice as long."""
    net = dict(_delete_=True, type="equiplug.ShortResNet", blocks=(1,), in_channels=channels)
    detector, strides = build(FLAGSHIP, {"roi_head.pixel_net": net}), []
    detector.roi_head.pixel_net.layer1.register_forward_pre_hook(
        lambda _, inputs: strides.append(inputs[0].stride(1))
    )
    losses_of(detector, batch([noise(80, 96)]))
    assert strides == [1]


def eager(config, changes):
    """Untrained, but with warm statistics and no threshold, so that it finds something."""
    cfg = Config.fromfile(config)
    stages = cfg.model.test_cfg
    for stage in (stages.rpn, stages.rcnn) if "rpn" in stages else (stages,):
        stage.update(score_thr=0, max_per_img=12)
    detector = build(cfg, changes)
    for module in detector.modules():
        if hasattr(module, "momentum"):
            module.momentum = 1
    losses_of(
        detector,
        batch(
            [noise(80, 96)],
            corners="Oriented" not in str(cfg.model.rpn_head if "rpn" in stages else ""),
        ),
    )
    return detector.eval()


def agreement(detector, images, heading=False):
    def detect(images):
        samples = detector.test_step(batch([torch.from_numpy(x.copy())[None] for x in images]))
        return detections(samples)

    with torch.no_grad():
        return Rotation(heading).count_kept(detect, [image[0].numpy() for image in images])


@pytest.mark.parametrize(
    ("config", "changes"),
    [
        (FLAGSHIP, OFFLINE),
        (FLAGSHIP, OFFLINE | HEADING | {"test_cfg.rcnn.passes": 2}),
        (FLAGSHIP, OFFLINE | AS_IN_FIT),
        (FLAGSHIP, OFFLINE | AS_IN_FIT | HEADING),
        (ONE_STAGE, {}),
        (ONE_STAGE, {"bbox_head.heading": True, "bbox_head.num_classes": 3}),
    ],
    ids=[
        "two-stage",
        "two passes with heading",
        "one end",
        "one end with heading",
        "one-stage",
        "one-stage heading",
    ],
)
def test_a_quarter_turn_turns_the_boxes(config, changes):
    heading = any("heading" in key for key in changes)
    detector = eager(config, changes)
    if changes.get("roi_head.batch_norm"):
        # Untrained and on white noise, that head magnifies float32's rounding past the tolerance.
        detector.double().data_preprocessor.register_forward_hook(
            lambda _, __, data: data | dict(inputs=data["inputs"].double())
        )
    kept, total = agreement(detector, [noise(77, 102)], heading)
    assert kept == total >= 6


@torch.no_grad()
def test_each_pass_views_the_detections_of_the_one_before():
    with torch.enable_grad():
        detector = eager(FLAGSHIP, OFFLINE)
    data, views = batch([noise(77, 102)]), []
    first = detector.test_step(data)[0].pred_instances.bboxes
    detector.roi_head.register_forward_pre_hook(lambda _, args: views.append(args[1][0].bboxes))
    detector.roi_head.test_cfg.passes = 2
    second = detector.test_step(data)[0].pred_instances.bboxes
    assert len(views) == 2
    assert torch.equal(views[1], first)
    assert len(second) > 0
    assert not torch.isin(second[:, 0], first[:, 0]).any()


def test_turn_net_does_not_blur_sizes_that_its_strides_do_not_divide():
    net, image = TurnNet(1).double().eval(), randn(1, 1, 42, 54)
    assert relative_error(net(image)[1], net(F.pad(image, [5, 5, 3, 3]))[1]) < 1e-12
    odd = randn(1, 1, 37, 50)
    assert equivariance_error(lambda x: net(x)[0], odd, nn.turn_image, nn.turn_orientations) < 1e-10
    plain = PlainControl(1, 2, 8)
    assert equivariance_error(plain, odd, nn.turn_image, nn.turn_orientations) > 0.1


def test_mixed_sizes_in_one_batch_turn_too():
    kept, total = agreement(eager(FLAGSHIP, OFFLINE), [noise(70, 64), noise(49, 91)])
    assert kept == total >= 6


@torch.no_grad()
def test_an_image_gets_the_same_detections_in_a_batch_as_alone():
    with torch.enable_grad():
        detector = eager(FLAGSHIP, OFFLINE | {"test_cfg.rcnn.passes": 2})
    images = [noise(64, 72), F.pad(noise(12, 12), [30, 30, 26, 26], value=128)]
    detector.rpn_head.test_cfg.max_per_img = detector.roi_head.test_cfg.max_per_img = -1
    together = detections(detector.test_step(batch(images)))
    assert 0 != len(together[0].scores) != len(together[1].scores) != 0
    for image, found in zip(images, together, strict=True):
        (alone,) = detections(detector.test_step(batch([image])))
        assert found.boxes == pytest.approx(alone.boxes, abs=1e-2)


@torch.no_grad()
def test_a_score_is_a_geometric_mean_with_the_one_before():
    with torch.enable_grad():
        detector = eager(FLAGSHIP, OFFLINE)
    maps, head = detector.extract_feat(torch.randn(1, 1, 64, 80)), detector.roi_head
    inputs = maps, torch.tensor(CARS[None]).float(), torch.tensor([[0.1, 0.9]]), (64, 80), 0
    alone = head.refine(*inputs)[0][..., 0]
    head.test_cfg.prior_weight = 0.25
    assert relative_error(head.refine(*inputs)[0][..., 0], alone**0.75 * inputs[2] ** 0.25) < 1e-5


@pytest.mark.parametrize("changes", [{}, HEADING | AS_IN_FIT], ids=["axis", "heading"])
def test_no_shape_in_a_training_step_depends_on_values(changes):
    """Meta tensors have no values, so whatever would make the host wait for a GPU fails on them."""
    detector = build(FLAGSHIP, changes, init=False).to("meta")
    data = batch([noise(64, 80)] * 2)
    data["data_samples"][1].ignored_instances = data["data_samples"][1].gt_instances
    losses = detector(**detector.data_preprocessor(data, True), mode="loss")
    sum(losses.values()).backward()
    assert all(p.grad.is_meta for p in detector.parameters() if p.requires_grad)


@torch.no_grad()
def test_inference_waits_for_the_device_twice(monkeypatch):
    """On meta tensors any other wait would raise."""
    waits, tolist = [], torch.Tensor.tolist
    monkeypatch.setattr(
        torch.Tensor,
        "tolist",
        lambda x: waits.append(x) or [3] * len(x) if x.is_meta else tolist(x),
    )
    detector = build(FLAGSHIP, AS_IN_FIT, init=False).to("meta").eval()
    samples = detector.test_step(batch([noise(64, 80)] * 4))
    assert [sample.pred_instances.bboxes.shape for sample in samples] == [(3, 5)] * 4
    assert len(waits) == 2


def test_stock_heads_do_not_turn():
    kept, total = agreement(eager(HIT_UAV_CONFIG, {}), [noise(77, 102)])
    assert kept < 0.2 * total
    assert total >= 6


@pytest.mark.parametrize("changes", [{}, HEADING], ids=["axis", "heading"])
def test_images_without_objects_train(changes):
    detector = build(FLAGSHIP, OFFLINE | changes)
    for image in (noise(64, 64), torch.full((1, 64, 64), 127, dtype=torch.uint8)):
        detector.zero_grad()
        assert losses_of(detector, batch([image] * 2, np.zeros((0, 5))))["loss_bbox"] == 0
    (sample,) = detector.eval().test_step(batch([noise(64, 64)]))
    assert sample.pred_instances.bboxes.shape == (0, 5)


def test_heading_refuses_labels_that_have_lost_it():
    with pytest.raises(ValueError, match="ConvertBoxType forgets"):
        losses_of(build(FLAGSHIP, OFFLINE | HEADING), batch([noise(64, 64)], corners=False))


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"rpn_head.heading": True}, "agree on heading"),
        ({"rpn_head.strides": (4, 8)}, "strides="),
        ({"rpn_head.orientations": 6}, "multiple of 4"),
        ({"rpn_head.orientations": None}, "takes scalars"),
        ({"roi_head.bbox_roi_extractor.out_channels": 5}, "out_channels=5"),
        ({"data_preprocessor.pad_size_divisor": 32}, "right and bottom"),
    ],
)
def test_mismatches_are_refused(changes, message):
    with pytest.raises(ValueError, match=message):
        build(FLAGSHIP, OFFLINE | changes)


@pytest.mark.parametrize("heading", [False, True])
def test_perfect_outputs_decode_to_the_labels(heading):
    cfg = Config(dict(nms_pre=50, score_thr=0.9, nms=dict(iou_threshold=0.1), max_per_img=50))
    head = CliffordRPNHead(8, (8, 16), heading=heading, test_cfg=cfg)
    boxes = torch.tensor([[30.5, 20, 36, 16, -1.2], [90, 61, 80, 50, 2.5 if heading else 0.5]])
    outputs = torch.full((12 * 16 + 6 * 8, 9), -20.0)
    levels = [outputs[:192].T.view(1, 9, 12, 16), outputs[192:].T.view(1, 9, 6, 8)]
    pyramid, truth = (
        PointPyramid(levels, (8, 16), (101, 131)),
        GroundTruth(boxes[None], torch.zeros(1, 2)),
    )
    cells, heat, points, strides = head.assigner.assign_points(pyramid, truth, len(outputs))
    assert strides.flatten().tolist() == [8, 16]
    targets = head.bbox_coder.encode(points, boxes[None, :, None], strides, heading).flatten(3)
    outputs[cells[heat > 0]] = torch.cat([heat.logit(1e-4)[..., None], targets], dim=3)[heat > 0]
    head.forward = lambda _: levels
    (found,) = head.predict(None, [DetDataSample(metainfo=dict(batch_input_shape=(101, 131)))])
    assert torch.allclose(found.bboxes, boxes, atol=1e-4)


def test_neighbouring_points_give_two_boxes_unless_peaks_only():
    head, level = CliffordRPNHead(8, (8,)), torch.zeros(1, 9, 4, 4)
    level[0, 0, 1, 1:3] = torch.tensor([2.0, 3.0])
    for peaks_only, xs in [(True, [20]), (False, [20, 12])]:
        boxes, *_ = head.candidates([level], (32, 32), dict(score_thr=0.6, peaks_only=peaks_only))
        assert boxes[0, :, 0].tolist() == xs


@pytest.mark.parametrize("scale_angle", [False, True])
def test_deltas_reach_the_target_by_the_smallest_rotation(scale_angle):
    boxes, targets = (torch.rand(50, 5) * torch.tensor([20, 20, 30, 30, 7]) + 10 for _ in range(2))
    coder = BoxFrameCoder(scale_angle=scale_angle)
    found = coder.decode(boxes, coder.encode(boxes, targets))
    assert paired_iou(found.numpy(), targets.numpy()).min() > 0.999
    assert (
        angle_distance(found[:, 4].numpy(), boxes[:, 4].numpy(), 2 * math.pi).max() <= math.pi / 4
    )


def test_a_scaled_angle_counts_how_far_the_ends_move_across_a_thin_box():
    boxes = torch.tensor([[0, 0, 80, 8, 0], [0, 0, 80, 4, 0], [0, 0, 20, 20, 0.0]])
    targets = boxes + torch.eye(5)[4] * torch.tensor([[0.03], [0.015], [0.15]])
    assert BoxFrameCoder(scale_angle=True).encode(boxes, targets)[:, 4] == pytest.approx([1] * 3)


def test_extractor_reads_in_the_frame_of_the_box():
    """The field is each point's own position, so a sample tells where it was taken."""
    y, x = torch.meshgrid(torch.arange(9.0), torch.arange(11.0), indexing="ij")
    field = torch.stack([x - 5, y - 4])[None, None] * 8
    rois = torch.tensor([[1, 45.5, 37, 40, 12, 0.7], [0, 45.5, 37, 20, 12, -2]])
    found = CliffordRoIExtractor(2, [8], (3, 5))([torch.cat([field, 2 * field])], rois, (74, 91))
    for roi, scale in zip(found, [(16, 8), (4, 4)], strict=True):
        assert torch.allclose(roi[0], scale[0] * torch.arange(-2.0, 3).expand(3, 5), atol=1e-4)
        assert torch.allclose(roi[1], scale[1] * torch.arange(-1.0, 2).expand(5, 3).T, atol=1e-4)


@pytest.mark.parametrize("size", [(8, 10), (9, 11), (7, 9), (17, 20)])
def test_upsampling_keeps_points_in_place(size):
    ratio = round(size[0] / 4)
    coarse, fine = (torch.arange(n) - (n - 1) / 2 for n in (5, size[1]))
    found = upsample((ratio * coarse).expand(1, 1, 1, 4, 5), size)
    assert torch.allclose(found[0, 0, 0], fine.clamp(-2 * ratio, 2 * ratio).expand(size))


def test_turn_resnet_is_the_plain_one_in_slice_0():
    from torchvision.models import resnet18

    plain, lifted = resnet18().eval().double(), TurnResNet(18, out_indices=(1, 3)).double()
    lifted.load_state_dict({k: v for k, v in plain.state_dict().items() if not k.startswith("fc")})
    lifted.eval()
    trunk, x = torch.nn.Sequential(*list(plain.children())[:-2]), randn(1, 3, 33, 66)
    assert relative_error(lifted(x)[1][:, :, 0], trunk(x)) < 1e-12
    grey = randn(1, 1, 45, 52)
    assert (
        equivariance_error(lambda x: lifted(x)[0], grey, nn.turn_image, nn.turn_orientations)
        < 1e-10
    )
    assert equivariance_error(trunk, x, nn.turn_image, nn.turn_image) > 0.1


STOCK_PARTS = {
    "backbone": {
        "backbone": dict(_delete_=True, type="equiplug.TurnResNet", depth=18),
        "data_preprocessor.pad_size_divisor": 1,
        "neck": [
            dict(type="equiplug.FeatureAdapter", mode="coset_max"),
            dict(type="mmdet.FPN", in_channels=[64, 128, 256, 512], out_channels=64, num_outs=5),
        ],
    },
    "rpn": {
        "rpn_head": dict(
            _delete_=True,
            type="equiplug.CliffordRPNHead",
            in_channels=64,
            strides=(4, 8, 16, 32, 64),
            orientations=None,
        ),
        "train_cfg.rpn": None,
        "train_cfg.rpn_proposal.nms.type": "nms_rotated",
        "test_cfg.rpn.nms.type": "nms_rotated",
    },
    "extractor": {
        "roi_head.bbox_roi_extractor": dict(
            _delete_=True,
            type="equiplug.CliffordRoIExtractor",
            out_channels=64,
            featmap_strides=(4, 8, 16, 32),
        )
    },
    "roi head": {
        "roi_head": dict(
            _delete_=True,
            type="equiplug.CliffordRoIHead",
            num_classes=2,
            bbox_roi_extractor=dict(
                type="equiplug.CliffordRoIExtractor", out_channels=64, featmap_strides=(4, 8)
            ),
        )
    },
}


@pytest.mark.parametrize("changes", STOCK_PARTS.values(), ids=STOCK_PARTS)
def test_one_part_at_a_time_in_stock_oriented_rcnn(changes):
    small = {"backbone.init_cfg": None, "test_cfg.rpn.max_per_img": 20}
    small["test_cfg.rcnn.score_thr"] = 0
    cfg = Config.fromfile(CONFIGS / "oriented-rcnn_r18_hit-uav.py")
    cfg.merge_from_dict({f"model.{key}": value for key, value in small.items()})
    detector, images = build(cfg, changes), [noise(64, 96, channels=3)] * 2
    assert {"loss_cls", "loss_bbox"} < set(losses_of(detector, batch(images, corners=False)))
    with torch.no_grad():
        found = detector.eval().test_step(batch(images))[0].pred_instances
    assert found.bboxes.shape[1] == 5
    assert len(found) > 0
    assert found.bboxes.isfinite().all()


@pytest.mark.parametrize("config", sorted(CONFIGS.glob("clifford*.py")), ids=lambda path: path.stem)
def test_shipped_configs_train(config):
    cfg = Config.fromfile(config)
    for part in (cfg.model.backbone, cfg.model.get("roi_head", {}).get("pixel_net") or {}):
        part["init_cfg"] = None
    image = noise(80, 96, len(cfg.model.data_preprocessor.mean))
    assert losses_of(build(cfg), batch([image] * 2))["loss_bbox"] > 0
