"""Two gloo ranks, of which the second holds no object."""

import datetime

import numpy as np
import torch
import torch.distributed as dist
from detectors import batch_of, build, oriented_batch
from helpers import COLOR_CONFIG, ROOT, relative_error
from mmengine.model import MMDistributedDataParallel

FLAGSHIP = ROOT / "configs/oriented/clifford-rcnn_hit-uav.py"


def color_data(rank):
    data = batch_of(torch.randint(256, (2, 3, 64, 64), dtype=torch.uint8))
    for sample in data["data_samples"]:
        sample.gt_instances = sample.gt_instances[: 1 - rank]
    return data


def oriented_data(rank):
    boxes = np.array([[30, 25, 36, 16, 0.4]])[: 1 - rank]
    return oriented_batch(torch.randint(256, (2, 1, 64, 64), dtype=torch.uint8), boxes)


def gradients(model, detector, make_data, rank):
    torch.manual_seed(rank)
    detector.zero_grad()
    losses = model(**detector.data_preprocessor(make_data(rank), True), mode="loss")
    detector.parse_losses(losses)[0].backward()
    return torch.cat([p.grad.flatten() for p in detector.parameters() if p.requires_grad])


def work(rank, folder):
    torch.set_num_threads(1)
    cases = [
        (COLOR_CONFIG, {}, color_data),
        (FLAGSHIP, {"roi_head.pixel_net.init_cfg": None}, oriented_data),
    ]
    alone = []
    for config, changes, make_data in cases:
        torch.manual_seed(0)
        detector = build(config, changes)
        alone.append(
            (detector, sum(gradients(detector, detector, make_data, r) for r in (0, 1)) / 2)
        )

    timeout = datetime.timedelta(seconds=120)
    dist.init_process_group("gloo", f"file://{folder}/meet", timeout, world_size=2, rank=rank)
    for (detector, mean), (*_, make_data) in zip(alone, cases, strict=True):
        model = MMDistributedDataParallel(detector, broadcast_buffers=False)
        for _ in range(2):  # the second step is the one that an unused parameter would stop
            assert relative_error(gradients(model, detector, make_data, rank), mean) < 1e-5
    dist.destroy_process_group()


def test_gradients_are_the_mean_of_two_single_steps(tmp_path, monkeypatch):
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(work, (tmp_path,), nprocs=2)
