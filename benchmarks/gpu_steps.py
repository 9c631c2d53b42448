"""Times a DOTA detector's training step on a GPU, with random weights and synthetic boxes.

It prints one row of a table for each precision, as ``equiplug train`` runs without and with --amp.
"""

import argparse
import copy
import logging
from collections.abc import Callable

import torch
from mmdet.structures import DetDataSample
from mmengine import Config
from mmengine.hub import get_config
from mmengine.optim import build_optim_wrapper
from mmengine.registry import MODELS, init_default_scope
from mmengine.structures import InstanceData
from mmrotate.structures import RotatedBoxes
from timing import race, wait_for_turn
from torch.profiler import ProfilerActivity, profile

from equiplug.cli import config

DETECTORS = {
    "Clifford R-CNN": "clifford-rcnn_dota",
    "Oriented R-CNN": "mmrotate::oriented_rcnn/oriented-rcnn-le90_r50_fpn_1x_dota.py",
    "ReDet": "mmrotate::redet/redet-le90_re50_refpn_1x_dota.py",
}
IMAGES, BOXES = 2, 50


def batch(side: int) -> dict:
    meta = dict(img_shape=(side, side), ori_shape=(side, side), scale_factor=(1, 1))
    low = torch.tensor([0.1 * side, 0.1 * side, 24, 10, -1.5])
    high = torch.tensor([0.9 * side, 0.9 * side, 120, 24, 1.5])
    samples = [DetDataSample(metainfo=meta) for _ in range(IMAGES)]
    for sample in samples:
        boxes = RotatedBoxes(low.lerp(high, torch.rand(BOXES, 5)))
        sample.gt_instances = InstanceData(bboxes=boxes, labels=torch.randint(15, (BOXES,)))
    images = torch.randint(256, (IMAGES, 3, side, side), dtype=torch.uint8)
    return dict(inputs=list(images), data_samples=samples)


def training_step(cfg: Config, model: torch.nn.Module, side: int, amp: bool) -> Callable:
    settings, data = copy.deepcopy(cfg.optim_wrapper), batch(side)
    settings.optimizer.lr = 1e-9  # so that every step is alike
    if amp:
        settings.update(type="AmpOptimWrapper", loss_scale="dynamic")
    optimizer = build_optim_wrapper(model, settings)
    return lambda: model.train_step(data, optimizer)


def counts(step: Callable) -> tuple[float, int, int]:
    """Returns the milliseconds that the device is busy, its launches, and the host's waits."""
    with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as profiler:
        step()
    events = profiler.profiler.kineto_results.events()
    launches = [x for x in events if x.device_type().name == "CUDA" and not x.is_user_annotation()]
    waits = sum(x.name() in ("cudaStreamSynchronize", "cudaEventSynchronize") for x in events)
    return sum(x.duration_ns() for x in launches) / 1e6, len(launches), waits


def build(name: str) -> tuple[Config, torch.nn.Module]:
    cfg = (get_config if "::" in DETECTORS[name] else config.read)(DETECTORS[name])
    init_default_scope("mmrotate")
    return cfg, MODELS.build(cfg.model)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("name", choices=DETECTORS)
    parser.add_argument("--side", type=int, default=1024)
    parser.add_argument("--wait", action="store_true", help="prepare, then wait for a line")
    args = parser.parse_args()
    torch.manual_seed(0)
    logging.disable(logging.WARNING)
    cfg, model = build(args.name)
    steps = [training_step(cfg, model.cuda().train(), args.side, amp) for amp in (False, True)]
    wait_for_turn(args.wait)
    for name, step in zip(["TF32", "--amp"], steps, strict=True):
        step()  # cuDNN makes its plans, and our layers time their forms.
        torch.cuda.reset_peak_memory_stats()
        (time,), (busy, launches, waits) = race([step], budget=1), counts(step)
        memory = torch.cuda.max_memory_allocated() / 1e9
        cells = f"{1e3 * time:.0f}", f"{busy:.0f}", launches, waits, f"{memory:.1f}"
        print("|", " | ".join(map(str, [args.name, name, *cells])), "|", flush=True)


if __name__ == "__main__":
    main()
