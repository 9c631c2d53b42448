import math

import numpy as np
import pytest
import torch

from equiplug.engine import SafeRunner
from equiplug.evaluation import OrientedMetric
from equiplug.structures.boxes import to_quads


def processed(metric, truth, found):
    def instances(rows):
        rows = torch.tensor(rows, dtype=torch.float32)
        return dict(bboxes=rows, labels=torch.zeros(len(rows), dtype=torch.long))

    sample = dict(
        img_id="a",
        gt_instances=instances(to_quads(np.array(truth)).reshape(-1, 8)),
        ignored_instances=instances(np.zeros((0, 8))),
        pred_instances=dict(instances(found), scores=torch.linspace(0.9, 0.8, len(found))),
    )
    metric.dataset_meta = dict(classes=("car",))
    metric.process(None, [sample])
    return metric.results


def scored(metric, truth, found):
    return metric.compute_metrics(processed(metric, truth, found))


def test_either_axis_of_a_square_will_do():
    square = scored(OrientedMetric(), [[50, 50, 30.1, 30, 0.3]], [[50, 50, 30, 30.1, 0.31]])
    assert square["angle_error"] == pytest.approx(0.01, abs=1e-4)
    crosswise = scored(OrientedMetric(), [[50, 50, 39, 30, 0.3]], [[50, 50, 30, 39, 0.3]])
    assert crosswise["angle_error"] == pytest.approx(math.pi / 2, abs=1e-4)


def test_reversed_headings_are_counted_apart():
    truth = np.array([[50 * i, 50, 40, 20, 1.0] for i in range(1, 5)])
    found = truth.copy()
    found[:, 4] += [0.02, -0.02, 0.02, math.pi + 0.02]
    scores = scored(OrientedMetric(heading=True), truth, found)
    assert (scores["angle_error"], scores["reversed"]) == pytest.approx((0.02, 0.25), abs=1e-4)


def test_the_runners_dota_metric_reads_corners():
    evaluator = SafeRunner.__new__(SafeRunner).build_evaluator([dict(type="mmrotate.DOTAMetric")])
    boxes = [[50, 50, 40, 20, 1.0]]
    ((labels, _),) = processed(evaluator.metrics[0], boxes, boxes)
    np.testing.assert_allclose(labels["bboxes"], boxes, atol=1e-4)
