"""Side-by-side timing."""

import statistics
import time
from collections.abc import Callable, Sequence

import torch
from torch import Tensor, nn

Job = Callable[[], object]


def forward_job(layer: nn.Module, x: Tensor) -> Job:
    def run() -> None:
        layer.eval()
        with torch.no_grad():
            layer(x)

    return run


def training_job(layer: nn.Module, x: Tensor) -> Job:
    """Forward, then the gradients of the input and of every parameter."""
    x = x.detach().requires_grad_()
    grad = torch.randn_like(layer.train()(x))

    def run() -> None:
        torch.autograd.grad(layer.train()(x), [x, *layer.parameters()], grad)

    return run


def seconds(job: Job) -> float:
    start = time.perf_counter()
    job()
    if torch.cuda.is_initialized():
        torch.cuda.synchronize()
    return time.perf_counter() - start


def race(jobs: Sequence[Job], budget: float) -> list[float]:
    """Median seconds of each job. They take turns, so a change in machine load hits all alike."""
    for job in jobs:
        seconds(job)
    rounds = min(max(int(budget / sum(map(seconds, jobs))), 5), 200)
    times = [[seconds(job) for job in jobs] for _ in range(rounds)]
    return [statistics.median(column) for column in zip(*times, strict=True)]
