"""The IoU and NMS of oriented boxes, kernels and references alike, against Shapely."""

import contextlib
import math

import numpy as np
import pytest
import torch

from equiplug.ops.library import definitions
from equiplug.ops.rotated_iou import box_iou_rotated, nms_rotated, paired_iou_rotated
from equiplug.structures.boxes import to_quads

shapely = pytest.importorskip("shapely")


@pytest.fixture(autouse=True, params=[contextlib.nullcontext, definitions], ids=["kernel", "plain"])
def implementation(request):
    with request.param():
        yield


def random_boxes(*shape, side=60):
    return torch.rand(*shape, 5) * torch.tensor([side, side, 40, 40, 14]) + torch.eye(5)[2:4].sum(0)


def exact_iou(first, second):
    a, b = (shapely.polygons(to_quads(x.numpy())) for x in (first, second))
    shared = shapely.area(shapely.intersection(a[:, None], b, grid_size=1e-9))
    return shared / (shapely.area(a)[:, None] + shapely.area(b) - shared)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_iou_is_shapelys(dtype, device):
    first, second = random_boxes(2, 30).to(dtype), random_boxes(2, 21).to(dtype)
    second[1] = (second[1] / 4).round() * torch.tensor([4, 4, 4, 4, 0]) + torch.eye(5)[2:4].sum(0)
    first[1, :21] = second[1]  # Upright boxes on a grid have edges that coincide.
    found = box_iou_rotated(first.to(device), second.to(device)).cpu().numpy()
    expected = np.stack([exact_iou(*pair) for pair in zip(first, second, strict=True)])
    assert found == pytest.approx(expected, abs=2e-5)
    assert 0.1 < (found == 0).mean() < 0.9
    assert not found[expected == 0].any()


@pytest.mark.parametrize("angle", [0, 1e-7, 1e-6, math.pi, 2 * math.pi])
def test_a_box_overlaps_itself_whole(angle, device):
    boxes = random_boxes(20_000, side=5000).to(device)
    twins = boxes + boxes.new_tensor([0, 0, 0, 0, angle])
    assert (paired_iou_rotated(boxes, twins) - 1).abs().max() < 1e-4


def test_nothing_and_nan_overlap_nothing(device):
    none, broken = torch.zeros(2, 0, 5, device=device), torch.full((2, 3, 5), math.nan).to(device)
    assert box_iou_rotated(none, broken).shape == (2, 0, 3)
    assert not box_iou_rotated(broken, broken).any()
    assert nms_rotated(none, none[..., 0].long(), 0.5).shape == (2, 0)


@pytest.mark.parametrize("limit", [-1, 7])
def test_nms_is_greedy_within_groups_and_skips_padding(limit, device):
    # On a GPU there must be more boxes than a block has threads.
    count = 600 if device.type == "cuda" else 70
    boxes, groups = random_boxes(3, count, side=10 * count**0.5), torch.randint(2, (3, count))
    groups[1, 20:] = groups[2] = -1
    found = nms_rotated(boxes.to(device), groups.to(device), 0.2, limit)
    for image, ious in enumerate(box_iou_rotated(boxes, boxes)):
        close, kept = (ious > 0.2) & (groups[image] == groups[image, :, None]), []
        for i in torch.nonzero(groups[image] >= 0)[:, 0].tolist():
            kept += [] if close[i, kept].any() or len(kept) == limit else [i]
        assert torch.nonzero(found[image])[:, 0].tolist() == kept
    assert 6 < found[0].sum() < 0.9 * count
