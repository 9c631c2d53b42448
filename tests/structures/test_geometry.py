"""Oriented boxes, their overlaps, and the metric on them."""

import math

import numpy as np
import pytest
import shapely
import torch
from hypothesis import given
from hypothesis import strategies as st

from equiplug.evaluation.oriented import OrientedMetric
from equiplug.structures.boxes import angle_distance, le90, to_boxes, to_quads
from equiplug.structures.iou import best_matches, paired_iou
from equiplug.structures.nms import nms_across_tiles

boxes = st.tuples(*[st.floats(-1e3, 1e3)] * 2, *[st.floats(1, 300)] * 2, st.floats(-7, 7)).map(
    lambda row: np.array([row])
)


def random_boxes(rng, count, side=100):
    return rng.uniform((0, 0, 5, 5, -4), (side, side, 40, 40, 4), (count, 5)).astype(np.float32)


@given(boxes)
def test_heading_survives_corners_and_mirrors(box):
    found = to_boxes(to_quads(box))
    assert found[0, :4] == pytest.approx(box[0, :4], abs=1e-6)
    assert angle_distance(found[:, 4], box[:, 4], 2 * math.pi) < 1e-6
    mirrored = to_boxes(to_quads(box) * (-1, 1))
    assert mirrored[0, 2:4] == pytest.approx(box[0, 2:4], abs=1e-6)
    assert angle_distance(mirrored[:, 4], math.pi - box[:, 4], 2 * math.pi) < 1e-6


@given(boxes)
def test_le90_is_the_same_rectangle(box):
    ((*_, w, h, angle),) = found = le90(box)
    assert w >= h
    assert -math.pi / 2 <= angle <= math.pi / 2
    assert paired_iou(found, box) > 1 - 1e-6


def test_mmrotate_agrees_on_the_front():
    bbox = pytest.importorskip("mmrotate.structures.bbox")
    rows = random_boxes(np.random.default_rng(0), 20)
    found = to_boxes(bbox.rbox2qbox(torch.from_numpy(rows)).numpy())
    assert angle_distance(found[:, 4], rows[:, 4], 2 * math.pi).max() < 1e-4


@pytest.mark.parametrize("seed", range(3))
def test_overlaps_match_a_search_of_all_pairs(seed):
    rng = np.random.default_rng(seed)
    rows, scores, labels = random_boxes(rng, 60), rng.random(60), rng.integers(2, size=60)
    shapes = shapely.polygons(to_quads(rows))
    ious = np.array([[a.intersection(b).area / a.union(b).area for b in shapes] for a in shapes])
    kept = []
    for i in np.argsort(-scores):
        if all(ious[i, j] <= 0.2 or labels[i] != labels[j] for j in kept):
            kept.append(i)
    assert nms_across_tiles(rows, scores, labels, np.arange(60), 0.2).tolist() == kept
    assert len(kept) < 60
    match, best = best_matches(rows[:50], rows[50:])
    assert best == pytest.approx(ious[:50, 50:].max(axis=1))
    assert np.array_equal(match, np.where(best > 0, ious[:50, 50:].argmax(axis=1), -1))


def test_nothing_and_nan_overlap_nothing():
    none, broken = np.zeros((0, 5)), np.full((2, 5), np.nan)
    assert len(nms_across_tiles(none, *none.T[:3], 0.5)) == 0
    assert (
        best_matches(broken, none)[0].tolist()
        == best_matches(broken, broken)[0].tolist()
        == [-1, -1]
    )


def instances(rows, labels, **more):
    fields = dict(bboxes=np.float32(rows), labels=np.int64(labels), **more)
    return {name: torch.from_numpy(values) for name, values in fields.items()}


def score(metric, samples):
    metric.dataset_meta = dict(classes=("car", "van", "absent"))
    metric.process(None, samples)
    return metric.evaluate(len(samples))


@pytest.mark.parametrize("mode", ["11points", "area"])
def test_ap_equals_dota_metrics(mode, monkeypatch):
    evaluation = pytest.importorskip("mmrotate.evaluation")
    import multiprocessing.dummy  # threads, where it would start four processes a threshold

    monkeypatch.setattr(
        evaluation.functional.mean_ap, "get_context", lambda _: multiprocessing.dummy
    )
    rng, samples = np.random.default_rng(0), []
    for index, count in enumerate([12, 0, 7, 20]):
        truth, labels = random_boxes(rng, count, side=300), rng.integers(2, size=count)
        noisy = np.repeat(truth, 2, axis=0) + rng.normal(0, (1.5, 1.5, 2, 2, 0.1), (2 * count, 5))
        found = np.concatenate([noisy, random_boxes(rng, 5, side=300)])
        guesses = np.concatenate([labels.repeat(2), rng.integers(3, size=5)])
        samples.append(
            dict(
                img_id=index,
                gt_instances=instances(truth[2:], labels[2:]),
                ignored_instances=instances(truth[:2], labels[:2]),
                pred_instances=instances(found, guesses, scores=np.float32(rng.random(len(found)))),
            )
        )
    ours = score(OrientedMetric(eval_mode=mode), samples)
    stock = score(evaluation.DOTAMetric([0.5, 0.75], eval_mode=mode), samples)
    assert 0.1 < stock["dota/AP75"] < stock["dota/AP50"] < 0.95
    assert ours["dota/mAP"] == pytest.approx(stock["dota/mAP"], abs=1e-6)
    assert [round(ours[key], 3) for key in ("dota/AP50", "dota/AP75")] == [
        stock["dota/AP50"],
        stock["dota/AP75"],
    ]
    assert ours["dota/AP50"] == pytest.approx((ours["dota/AP50/car"] + ours["dota/AP50/van"]) / 2)


def test_angle_error_tells_front_from_back_only_if_asked():
    truth = np.array([[50, 50, 40, 20, 1.0]])
    sample = dict(
        gt_instances=instances(to_quads(truth).reshape(1, 8), [0]),
        ignored_instances=instances(np.zeros((0, 8)), []),
        pred_instances=instances([[50, 50, 40, 20, 1.1 + math.pi]], [0], scores=np.ones(1)),
    )
    for heading, backwards in [(False, None), (True, 1)]:
        found = score(OrientedMetric(heading=heading), [sample])
        assert (found["dota/AP50"], found["dota/angle_error"]) == pytest.approx((1, 0.1), abs=1e-5)
        assert found.get("dota/reversed") == backwards
    with pytest.raises(ValueError, match="ConvertBoxType forgets"):
        score(OrientedMetric(heading=True), [sample | dict(gt_instances=instances(truth, [0]))])


@pytest.mark.parametrize("columns", [4, 5])
@pytest.mark.parametrize("threshold", [0, 0.3, 0.6, 0.9])
def test_suppression_skips_no_pair_that_matters(columns, threshold):
    rng = np.random.default_rng(0)
    first = rng.uniform(1, 9, (3000, 5))
    second = first + rng.normal(size=first.shape) * rng.choice([0, 0.05, 0.3, 2], (3000, 1))
    pairs = np.abs(np.stack([first, second], axis=1))[..., :columns]
    pairs[..., :2] += 100 * np.arange(3000)[:, None, None]
    if columns == 4:
        pairs[..., 2:] += pairs[..., :2]
    close = paired_iou(pairs[:, 0], pairs[:, 1]) > threshold
    ranks = np.ones(6000), np.zeros(6000), np.arange(6000)
    kept = nms_across_tiles(pairs.reshape(-1, columns), *ranks, threshold)
    assert 0.2 < close.mean() < 0.98
    assert np.array_equal(np.isin(np.arange(1, 6000, 2), kept), ~close)
