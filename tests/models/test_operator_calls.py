"""On a GPU a step of these detectors is bound by the number of operators that it calls."""

import collections

import numpy as np
import pytest
import torch
from detectors import build, oriented_batch
from helpers import ROOT
from mmengine.hub import get_config
from torch.utils._python_dispatch import TorchDispatchMode

pytest.importorskip("mmrotate")
BOXES = np.array([[30, 25, 36, 16, 0.4], [40, 40, 30, 14, -1.2]])


class Calls(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.counts = collections.Counter()

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        self.counts[operator.overloadpacket.__name__] += 1
        return operator(*args, **(kwargs or {}))


def calls_in_a_step(detector, device):
    images = torch.randint(256, (2, 3, 64, 64), dtype=torch.uint8)
    data = detector.to(device).data_preprocessor(oriented_batch(images, BOXES, False), True)
    for _ in range(2):  # The first step also builds tables.
        detector.zero_grad()
        with Calls() as calls:
            detector.parse_losses(detector(**data, mode="loss"))[0].backward()
    return calls.counts


def test_the_dota_config_calls_no_more_than_oriented_rcnn(gpu, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)  # so that nothing is timed
    few = {"train_cfg.rcnn.sampler.num": 4, "train_cfg.rpn_proposal.nms_pre": 4}
    stock = get_config("mmrotate::oriented_rcnn/oriented-rcnn-le90_r50_fpn_1x_dota.py")
    ours, theirs = (
        calls_in_a_step(build(config, few, init=False), gpu)
        for config in (ROOT / "configs/oriented/clifford-rcnn_dota.py", stock)
    )
    # The stock detector also has Python loops over its boxes, which are not held against it.
    del theirs["select"], theirs["fill_"]
    print(f"{ours.total()} calls, and {theirs.total()} in Oriented R-CNN")
    assert 1000 < ours.total() <= theirs.total()
