"""Times equiplug's layers beside their peers: ``python benchmarks/layers.py``.

A peer runs in both memory formats and is scored by the faster. Our layers get their input as
another of our layers would hand it over, or, with ``--contiguous``, as ``torch.randn`` does.
"""

import argparse
import statistics
from collections.abc import Iterator
from typing import NamedTuple

import torch
from peers import LAYOUTS, ExpandedGroupConv, GroupMax, StackedOrientations
from timing import forward_job, race, training_job
from torch import Tensor, nn

from equiplug.nn import CEConv2d, GroupCosetMaxPool, SteerableCliffordConv2d
from equiplug.ops.layout import as_image, from_image


class Case(NamedTuple):
    shape: str
    layer: nn.Module
    x: Tensor
    peers: list[tuple[nn.Module, Tensor]]


def ceconv() -> Iterator[Case]:
    """CEConv2d (hidden, 3 rotations, 3x3) against the expanded-filter convolution"""
    for batch, channels, out_channels, side in [
        (1, 64, 64, 32),
        (16, 64, 64, 32),
        (16, 64, 256, 16),
        (2, 128, 128, 64),
        (8, 128, 256, 25),
        (1, 256, 256, 50),
        (16, 256, 256, 16),
    ]:
        layer = CEConv2d(3, 3, channels, out_channels, 3, separable=False, padding=1)
        x = torch.randn(batch, channels, 3, side, side)
        peers = [
            (ExpandedGroupConv(layer.weight, 1, form), x.flatten(1, 2).to(memory_format=form))
            for form in LAYOUTS
        ]
        yield Case(f"{batch} x {channels} to {out_channels} x {side}²", layer, x, peers)


def steerable() -> Iterator[Case]:
    """SteerableCliffordConv2d against a stacked 16-orientation convolution with max"""
    for batch, channels, out_channels, size, padding, side in [
        (32, 1, 16, 9, 0, 28),  # the first five are layers of the chapter's Table 5.1
        (32, 16, 32, 7, 3, 20),
        (32, 32, 36, 7, 3, 10),
        (32, 36, 64, 7, 3, 5),
        (32, 64, 96, 5, 0, 5),
        (2, 8, 8, 5, 2, 128),  # and these are a detector's
        (4, 16, 16, 3, 1, 80),
        (4, 32, 32, 3, 1, 40),
        (1, 64, 64, 3, 1, 64),
    ]:
        layer = SteerableCliffordConv2d(channels, out_channels, size, padding)
        x = torch.randn(batch, channels, 2, side, side)
        peers = [
            (
                StackedOrientations(channels, out_channels, size, padding).to(memory_format=form),
                x.flatten(1, 2).to(memory_format=form),
            )
            for form in LAYOUTS
        ]
        shape = f"{batch} x {channels} to {out_channels} x {side}², {size}x{size}"
        yield Case(shape, layer, x, peers)


def coset() -> Iterator[Case]:
    """GroupCosetMaxPool (3 rotations) against torch's maximum over G"""
    for batch, channels, side in [(1, 64, 16), (16, 64, 32), (2, 256, 64)]:
        x = torch.randn(batch, channels, 3, side, side)
        peers = [(GroupMax(), x), (GroupMax(), from_image(as_image(x), 3))]
        yield Case(f"{batch} x {channels} x {side}²", GroupCosetMaxPool(), x, peers)


SUITES = {suite.__name__: suite for suite in (ceconv, steerable, coset)}


def report(name: str, contiguous: bool, budget: float) -> None:
    print(f"\n{SUITES[name].__doc__}\n")
    print("| shape | forward: ours, peer (ms) | ratio | with backward: ours, peer (ms) | ratio |")
    print("|---|---|---|---|---|")
    ratios = {forward_job: [], training_job: []}
    for case in SUITES[name]():
        x = case.x if contiguous else from_image(as_image(case.x), case.x.shape[2])
        cells = [case.shape]
        for job, found in ratios.items():
            ours, *peers = race([job(*pair) for pair in [(case.layer, x), *case.peers]], budget)
            found.append(min(peers) / ours)
            cells += [f"{ours * 1e3:.3g}, {min(peers) * 1e3:.4g}", f"{found[-1]:.2f}x"]
        print("|", " | ".join(cells), "|", flush=True)
    forward, training = map(statistics.geometric_mean, ratios.values())
    print(f"| **geometric mean** | | **{forward:.2f}x** | | **{training:.2f}x** |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=SUITES, default=SUITES)
    parser.add_argument("--contiguous", action="store_true", help="give ours contiguous input")
    parser.add_argument("--seconds", type=float, default=1.5, help="time spent on each figure")
    parser.add_argument("--device", default="cpu")
    args = parser.parse_args()
    torch.manual_seed(0)
    torch.set_default_device(args.device)
    torch.backends.cudnn.benchmark = True
    print(f"torch {torch.__version__}, {args.device}, {torch.get_num_threads()} threads, float32")
    for name in args.only:
        report(name, args.contiguous, args.seconds)


if __name__ == "__main__":
    main()
