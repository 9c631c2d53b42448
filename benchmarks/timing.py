"""Side-by-side timing, peak memory, and the share of the machine's matrix-product rate."""

import functools
import itertools
import math
import statistics
import time
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from equiplug.ops.library import kernels

Job = Callable[[], object]
#: The fewest times that a job is timed. The first few may wait for fresh memory.
REPEATS = 9


def forward_job(layer: nn.Module, x: Tensor) -> Job:
    def run() -> None:
        if layer.training:
            layer.eval()
        with torch.no_grad():
            layer(x)

    return run


def training_job(layer: nn.Module, x: Tensor) -> Job:
    """Forward, then the gradients of the input and of every parameter."""
    x = x.detach().requires_grad_()
    grad = torch.randn_like(layer.train()(x))
    inputs = [x, *(p for p in layer.parameters() if p.requires_grad)]
    return lambda: torch.autograd.grad(layer(x), inputs, grad)


def seconds(job: Job) -> float:
    start = time.perf_counter()
    job()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def race(jobs: Sequence[Job], budget: float, least: int = REPEATS) -> list[float]:
    """Median seconds of each job. They take turns, so a change in machine load hits all alike."""
    for job in jobs:
        seconds(job)
    times, end = [], time.perf_counter() + budget
    while len(times) < least or (time.perf_counter() < end and len(times) < 200):
        times.append([seconds(job) for job in jobs])
    return [statistics.median(column) for column in zip(*times, strict=True)]


def wait_for_turn(waits: bool) -> None:
    """Lets the GPU's report prepare its benchmarks side by side, and time them one by one."""
    if waits:
        torch.zeros(1, device="cuda")
        input()


def peak_megabytes(job: Job) -> float:
    """The most that torch holds for the job at once."""
    with torch.autograd.profiler.profile(profile_memory=True) as profile:
        job()
    events = [event for event in profile.kineto_results.events() if event.name() == "[memory]"]
    changes = (event.nbytes() for event in sorted(events, key=lambda event: event.start_ns()))
    return max(itertools.accumulate(changes, initial=0)) / 1e6


@functools.cache
def machine_rate() -> float:
    """Operations a second, in the faster of a large matrix product and a large convolution."""
    matrix, conv = torch.randn(2048, 2048), nn.Conv2d(256, 256, 3, padding=1)
    images = torch.randn(4, 256, 48, 48).to(memory_format=torch.channels_last)
    jobs = [lambda: matrix @ matrix, forward_job(conv, images)]
    return max(_operations(job) / time for job, time in zip(jobs, race(jobs, 1), strict=True))


def share_of_rate(job: Job, time: float) -> float:
    """Counting only the matrix products and convolutions that a forward job really does."""
    return _operations(job) / time / machine_rate()


def _operations(job: Job) -> int:
    def forward(*arguments: Any, out_shape: tuple, **_: Any) -> int:
        blocks, (*_, name, _, settings, _), out = arguments[2], arguments, out_shape[0]
        side = settings[0] if name == "output_transform" else 1
        return 2 * blocks.numel() * out[0] * math.prod(math.ceil(n / side) for n in out[3:])

    ours = {kernels().fused_conv: forward}
    counter = FlopCounterMode(display=False, custom_mapping=ours)
    counter.mod_tracker = _NoModules()  # its hooks refuse autograd.grad
    with counter, torch.compiler.set_stance("force_eager"):
        job()
    return counter.get_total_flops()


class _NoModules:
    parents = ("Global",)

    def __enter__(self) -> None: ...

    def __exit__(self, *_: object) -> None: ...
