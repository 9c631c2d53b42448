"""Times equiplug's layers beside their peers: ``python benchmarks/layers.py``.

A peer runs in both memory formats and is scored by the faster. Our layers get their input as
another of our layers would hand it over, or, with ``--contiguous``, as ``torch.randn`` does.
"""

import argparse
import statistics
from collections.abc import Callable, Iterator
from typing import NamedTuple

import torch
from peers import LAYOUTS, ExpandedGroupConv, GroupMax, R2Conv, StackedOrientations
from timing import forward_job, race, training_job
from torch import Tensor, nn

from equiplug.nn import (
    CEConv2d,
    CliffordConv2d,
    GroupCosetMaxPool,
    RotConv2d,
    SteerableCliffordConv2d,
    SteerableGroupConv2d,
)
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


#: Channels in and out, kernel size, padding and side of CL1 to CL6 of the chapter's Table 5.1.
TABLE_5_1 = [
    (1, 16, 9, 0, 28),
    (16, 32, 7, 3, 20),
    (32, 36, 7, 3, 10),
    (36, 36, 7, 3, 10),
    (36, 64, 7, 3, 5),
    (64, 96, 5, 0, 5),
]
#: The same, after the batch size, for a detector's layers.
DETECTOR = [
    (2, 8, 8, 5, 2, 128),
    (4, 16, 16, 3, 1, 80),
    (4, 32, 32, 3, 1, 40),
    (1, 64, 64, 3, 1, 64),
]


def _batched(batch: int, shapes: list[tuple]) -> list[tuple]:
    return [(batch, *shape) for shape in shapes]


def _name(batch: int, channels: int, out_channels: int, size: int, side: int) -> str:
    return f"{batch} x {channels} to {out_channels} x {side}², {size}x{size}"


def _against_stacked(build: Callable[..., nn.Module], shapes: list[tuple]) -> Iterator[Case]:
    for batch, channels, out_channels, size, padding, side in shapes:
        layer = build(channels, out_channels, size, padding)
        x = torch.randn(batch, channels, 2, side, side)
        peers = [
            (
                StackedOrientations(channels, out_channels, size, padding).to(memory_format=form),
                x.flatten(1, 2).to(memory_format=form),
            )
            for form in LAYOUTS
        ]
        yield Case(_name(batch, channels, out_channels, size, side), layer, x, peers)


def clifford() -> Iterator[Case]:
    """CliffordConv2d against a stacked 16-orientation convolution with max"""
    return _against_stacked(CliffordConv2d, _batched(128, TABLE_5_1))


def rotconv() -> Iterator[Case]:
    """RotConv2d against a stacked 16-orientation convolution with max"""
    return _against_stacked(RotConv2d, _batched(128, TABLE_5_1))


def steerable() -> Iterator[Case]:
    """SteerableCliffordConv2d against a stacked 16-orientation convolution with max"""
    return _against_stacked(SteerableCliffordConv2d, _batched(32, TABLE_5_1) + DETECTOR)


def _against_e2cnn(orientations: int) -> Iterator[Case]:
    for batch, channels, out_channels, size, padding, side in [
        (16, 24, 32, 7, 3, 20),  # CL2 to CL6 of SFCNN
        *_batched(16, TABLE_5_1[2:]),
        (1, 16, 16, 5, 2, 64),
        (2, 32, 32, 3, 1, 40),
        (1, 64, 64, 3, 1, 32),
    ]:
        layer = SteerableGroupConv2d(channels, out_channels, size, padding, orientations)
        x = torch.randn(batch, channels, orientations, side, side)
        peers = [
            (
                R2Conv(channels, out_channels, size, padding, orientations, form),
                x.flatten(1, 2).to(memory_format=form),
            )
            for form in LAYOUTS
        ]
        yield Case(_name(batch, channels, out_channels, size, side), layer, x, peers)


def group8() -> Iterator[Case]:
    """SteerableGroupConv2d against e2cnn's R2Conv, at 8 orientations"""
    return _against_e2cnn(8)


def group16() -> Iterator[Case]:
    """SteerableGroupConv2d against e2cnn's R2Conv, at 16 orientations"""
    return _against_e2cnn(16)


def coset() -> Iterator[Case]:
    """GroupCosetMaxPool (3 rotations) against torch's maximum over G"""
    for batch, channels, side in [(1, 64, 16), (16, 64, 32), (2, 256, 64)]:
        x = torch.randn(batch, channels, 3, side, side)
        peers = [(GroupMax(), x), (GroupMax(), from_image(as_image(x), 3))]
        yield Case(f"{batch} x {channels} x {side}²", GroupCosetMaxPool(), x, peers)


SUITES = {
    suite.__name__: suite
    for suite in (ceconv, clifford, rotconv, steerable, group8, group16, coset)
}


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
