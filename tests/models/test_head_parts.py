"""The oriented heads build their parts from the config, and honour or refuse each setting."""

import copy

import cv2
import numpy as np
import pytest
import torch
from detectors import build, oriented_batch
from helpers import ROOT, relative_error
from mmengine import Config

from equiplug.models import CliffordRPNHead, HardNegativeSampler, RotatedIoUAssigner, ShortResNet
from equiplug.models.instances import IGNORED, GroundTruth
from equiplug.models.postprocessing import postprocess, top_candidates
from equiplug.models.task_modules.assigners import Assignment
from equiplug.structures.boxes import to_quads
from equiplug.structures.iou import best_matches

FLAGSHIP = Config.fromfile(ROOT / "configs/oriented/clifford-rcnn_hit-uav.py")
SMALL = {"roi_head.pixel_net": None, "backbone.depths": (0, 0, 0), "roi_head.hidden": 32}
CARS = np.array([[30, 25, 36, 16, 0.4], [60, 50, 30, 14, -2.5]])
STOCK_ASSIGNER = dict(
    type="mmdet.MaxIoUAssigner",
    pos_iou_thr=0.7,
    neg_iou_thr=0.1,
    iou_calculator=dict(type="RBboxOverlaps2D"),
)


def flagship(changes, init=True):
    torch.manual_seed(0)
    return build(copy.deepcopy(FLAGSHIP), SMALL | changes, init)


def losses(changes):
    detector = flagship({"rpn_head.heading": True, "roi_head.heading": True} | changes)
    data = oriented_batch([torch.randint(256, (1, 64, 80), dtype=torch.uint8)], CARS)
    with torch.no_grad():
        found = detector(**detector.data_preprocessor(data, True), mode="loss")
    return {name: loss.item() for name, loss in found.items()}


@pytest.fixture(scope="module")
def default_losses():
    return losses({})


def swap(kind, **settings):
    return dict(_delete_=True, type=kind, **settings)


@pytest.mark.parametrize(
    ("changes", "changed"),
    [
        ({"rpn_head.loss_cls": swap("mmdet.CrossEntropyLoss", use_sigmoid=True)}, "rpn_loss_cls"),
        ({"rpn_head.loss_bbox": swap("mmdet.L1Loss")}, "rpn_loss_bbox"),
        ({"rpn_head.loss_heading": dict(type="mmdet.MSELoss")}, "rpn_loss_heading"),
        ({"roi_head.loss_cls": swap("mmdet.VarifocalLoss")}, "loss_cls"),
        ({"roi_head.loss_bbox": swap("mmdet.L1Loss")}, "loss_bbox"),
        ({"roi_head.loss_heading": dict(type="mmdet.QualityFocalLoss")}, "loss_heading"),
        (
            {"roi_head.loss_bbox": swap("GDLoss", loss_type="kld")}
            | {"roi_head.reg_decoded_bbox": True},
            "loss_bbox",
        ),
    ],
)
def test_a_stock_loss_changes_that_loss_alone(changes, changed, default_losses):
    found = losses(changes)
    assert np.isfinite(found[changed])
    assert [name for name in found if found[name] != default_losses[name]] == [changed]


@pytest.mark.parametrize(
    ("key", "value", "changed"),
    [
        ("train_cfg.rpn.assigner.sigma", 0.5, "rpn_loss_cls"),
        ("roi_head.bbox_coder.target_stds", (0.3,) * 5, "loss_cls"),
        ("train_cfg.rcnn.sampler", dict(type="mmdet.RandomSampler"), "loss_cls"),
        (
            "train_cfg.rcnn.assigner",
            STOCK_ASSIGNER,
            "loss_cls",
        ),
    ],
)
def test_coder_assigners_and_sampler_come_from_the_config(key, value, changed, default_losses):
    assert abs(losses({key: value})[changed] - default_losses[changed]) > 1e-3


def test_a_config_that_names_no_parts_gets_the_flagships(default_losses):
    parts = ("bbox_coder", "loss_cls", "loss_bbox")
    nms = dict(iou_threshold=0.6)
    bare = {f"{head}.{part}": None for head in ("rpn_head", "roi_head") for part in parts}
    bare["train_cfg"] = dict(
        _delete_=True,
        rpn=None,
        rpn_proposal=dict(nms_pre=16, nms=nms, max_per_img=8),
        rcnn=dict(assigner=dict(pos_iou_thr=0.35), sampler=dict(num=9, pos_fraction=2 / 3)),
    )
    assert losses(bare) == default_losses


def test_our_focal_loss_is_mmdets(default_losses):
    stock = {f"{head}.loss_cls.type": "mmdet.QualityFocalLoss" for head in ("rpn_head", "roi_head")}
    assert losses(stock) == pytest.approx(default_losses)


def typed_parts(value, place=""):
    if isinstance(value, dict) and "type" in value:
        yield f"{place}type"
    if isinstance(value, dict | list):
        for key, part in value.items() if isinstance(value, dict) else enumerate(value):
            yield from typed_parts(part, f"{place}{key}.")


def test_a_nonsense_type_anywhere_is_refused():
    places = list(typed_parts(FLAGSHIP.model))
    assert {"test_cfg.rcnn.nms.type", "train_cfg.rcnn.sampler.type"} < set(places)
    for place in places:
        changes = {key: value for key, value in SMALL.items() if key not in place}
        with pytest.raises((KeyError, ValueError), match="Nonsense"):
            build(copy.deepcopy(FLAGSHIP), changes | {place: "Nonsense"})


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("train_cfg.rpn.sampler", dict(num=256), "cannot honour sampler"),
        ("train_cfg.rpn.assigner", STOCK_ASSIGNER, "cannot stand in"),
        ("train_cfg.rpn_proposal.top", 5, "cannot honour top"),
        ("train_cfg.rcnn.pos_weight", 2, "cannot honour pos_weight"),
        ("train_cfg.rcnn.assigner.min_pos_iou", 0.2, "min_pos_iou"),
        ("test_cfg.score_thr", 0.5, "cannot honour score_thr"),
        ("test_cfg.rpn.passes", 2, "cannot honour passes"),
        ("test_cfg.rcnn.passes", 0, "passes"),
        ("test_cfg.rcnn.prior_weight", 1, "prior_weight"),
        ("test_cfg.rcnn.nms.type", "soft_nms", "needs type='nms_rotated'"),
        ("test_cfg.rcnn.nms.min_score", 0.1, "cannot honour min_score"),
        ("roi_head.bbox_coder.type", "DeltaXYWHTRBBoxCoder", "rotation symmetry"),
        ("roi_head.loss_cls", swap("mmdet.CrossEntropyLoss"), "use_sigmoid=True"),
    ],
)
def test_settings_that_cannot_be_honoured_are_refused(key, value, message):
    with pytest.raises((TypeError, ValueError), match=message):
        flagship({key: value}, init=False)


def test_proposals_between_the_thresholds_or_on_ignored_boxes_are_left_out():
    boxes = torch.tensor([[[x, 0, 10, 10, 0.0] for x in (0, 5, 9, 100, 200, 0)]])
    truth = GroundTruth(boxes[:, [0, 3]], torch.tensor([[7, IGNORED]]))
    inputs = boxes, torch.arange(6)[None] < 5, truth
    assert RotatedIoUAssigner(0.5).assign_batch(*inputs).gt_inds.tolist() == [[1, 0, 0, -1, 0, -1]]
    assigned = RotatedIoUAssigner(0.5, neg_iou_thr=0.1).assign_batch(*inputs)
    assert assigned.gt_inds.tolist() == [[1, -1, 0, -1, 0, -1]]


def test_the_sampler_keeps_to_its_fraction_and_fills_up_with_what_there_is():
    gt_inds = torch.tensor([[1, 0, 1, 1, 0, 1, 0], [1, 1, -1, 1, 0, 1, 1], [-1, 0, -1, 1, 0, 0, 0]])
    priors = torch.arange(7.0).expand(3, 5, 7).mT
    assigned = Assignment(gt_inds, torch.zeros(3, 7))
    boxes, drawn = HardNegativeSampler(4, 0.5).sample_batch(priors, assigned, None)
    assert torch.equal(drawn, gt_inds.gather(1, boxes[..., 0].long()))
    assert (drawn > 0).sum(dim=1).tolist() == [2, 3, 1]
    assert boxes[..., 0][drawn == 0].tolist() == [1, 4, 4, 1, 4, 5]


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({}, [0.9, 0.8, 0.7, 0.2]),
        (dict(nms=dict(iou_threshold=0.3, class_agnostic=True)), [0.9, 0.7]),
        (dict(score_thr=0.5), [0.9, 0.8, 0.7]),
        (dict(nms_pre=2), [0.9, 0.8]),
        (dict(max_per_img=1), [0.9]),
        (dict(nms_pre=-1, max_per_img=-1), [0.9, 0.8, 0.7, 0.2]),
        (dict(nms_pre=2**31 - 1, max_per_img=2**31 - 1), [0.9, 0.8, 0.7, 0.2]),
        (dict(min_bbox_size=5), [0.9, 0.8]),
    ],
)
def test_each_test_setting_is_honoured(settings, expected):
    cfg = dict(nms=dict(iou_threshold=0.3)) | settings
    boxes = torch.tensor([[0, 0, 20, 10, 0.5], [50, 0, 20, 4, 0.5]])
    scores = torch.tensor([[0.8, 0.9], [0.7, 0.2]])
    rows, *ranked = top_candidates(scores[None], cfg)
    (found,) = postprocess(boxes[rows], *ranked, cfg, False)
    assert found.scores.tolist() == pytest.approx(expected)


@pytest.mark.parametrize("orientations", [8, None])
def test_only_joint_norm_trains_on_the_statistics_that_inference_uses(orientations):
    shape = (2, 4) if orientations is None else (2, 4, 2)
    maps = [torch.randn(*shape, 12, 14), 3 * torch.randn(*shape, 6, 7)]
    errors = []
    for joint_norm in (True, False):
        head = CliffordRPNHead(4, (8, 16), orientations=orientations, joint_norm=joint_norm)
        for module in head.modules():
            module.momentum = 1
        trained = head(maps)[0]
        errors.append(relative_error(head.eval()(maps)[0][:, 1:], trained[:, 1:]))
    assert errors[0] < 0.01 < 0.2 < errors[1]


def bars(rng):
    """A bright bar at a random place and angle, and its box."""
    box = rng.uniform((18, 18, 24, 9, -3), (30, 30, 32, 13, 3), (1, 5))
    image = rng.integers(40, 90, (48, 48), dtype=np.uint8)
    cv2.fillConvexPoly(image, np.int32(16 * (to_quads(box)[0] - 0.5)), 220, shift=4)
    return oriented_batch([torch.from_numpy(image)[None]], box), box


def test_clifford_rcnn_learns_to_find_unseen_bars():
    detector, rng = flagship({"rpn_head.joint_norm": True}), np.random.default_rng(0)
    unseen = [bars(rng) for _ in range(8)]

    @torch.no_grad()
    def mean_iou():
        found = (detector.eval().test_step(data)[0].pred_instances for data, _ in unseen)
        pairs = zip(unseen, found, strict=True)
        return np.mean([best_matches(box, x.bboxes[:1].numpy())[1] for (_, box), x in pairs])

    assert mean_iou() < 0.3
    optimizer = torch.optim.AdamW(detector.train().parameters(), lr=0.01)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimizer, 60)
    for _ in range(60):
        parts = [bars(rng)[0] for _ in range(4)]
        data = {key: [part[key][0] for part in parts] for key in parts[0]}
        optimizer.zero_grad()
        sum(detector(**detector.data_preprocessor(data, True), mode="loss").values()).backward()
        optimizer.step()
        schedule.step()
    assert mean_iou() > 0.6


@torch.no_grad()
def test_a_grey_short_resnet_answers_as_the_colour_one_does():
    colour, grey = (ShortResNet((2, 1), in_channels=channels) for channels in (3, 1))
    grey.load_state_dict(colour.state_dict())
    colour.eval(), grey.eval()
    patches = torch.randn(2, 1, 16, 32)
    (found,), (expected,) = grey(patches), colour(patches.expand(-1, 3, -1, -1))
    assert found.shape == (2, 128, 2, 4)
    assert relative_error(found, expected) < 1e-5
    assert len(grey.layer2) == 1
