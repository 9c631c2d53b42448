"""Times equiplug's layers beside their peers: ``python benchmarks/layers.py``.

A peer runs in both memory formats and is scored by the faster. Our layers get their input as
another of our layers would hand it over, or, with ``--contiguous``, as ``torch.randn`` does.
"""

import argparse
import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import torch
from peers import LAYOUTS, Defined, ExpandedGroupConv, GroupMax, R2Conv, StackedOrientations
from tables import Row, print_table
from timing import Job, forward_job, machine_rate, peak_megabytes, race, training_job
from torch import Tensor
from torch.nn import Module

from equiplug import nn, ops
from equiplug.ops.layout import as_image, from_image


class Case(NamedTuple):
    name: str
    layer: Module
    x: Tensor
    peers: list[tuple[Module, Tensor]]


def _case(kind: str, layer: Module, peer: Callable[..., Module], x: Tensor, *shape: int) -> Case:
    outputs, size, stride = shape
    name = f"{kind}{len(x)} x {x.shape[1]} to {outputs} x {x.shape[-1]}², {size}x{size}"
    peers = [(peer(form), x.flatten(1, -3).to(memory_format=form)) for form in LAYOUTS]
    return Case(name + (f", stride {stride}" if stride > 1 else ""), layer, x, peers)


# A shape is batch, channels in and out, kernel size, padding, side, and perhaps a stride.
def ceconv_case(n: int, *shape: int, kind: str = "") -> Case:
    batch, inputs, outputs, size, padding, side, stride = (*shape, 1)[:7]
    layer = nn.CEConv2d(n, n, inputs, outputs, size, False, stride, padding)
    peer = partial(ExpandedGroupConv, layer.weight, stride, padding)
    return _case(
        kind, layer, peer, torch.randn(batch, inputs, n, side, side), outputs, size, stride
    )


def rotation_case(build: Callable[..., Module], *shape: int, kind: str = "") -> Case:
    batch, inputs, outputs, size, padding, side, stride = (*shape, 1)[:7]
    layer = build(inputs, outputs, size, padding, stride=stride)
    peer = partial(StackedOrientations, inputs, outputs, size, stride, padding)
    return _case(
        kind, layer, peer, torch.randn(batch, inputs, 2, side, side), outputs, size, stride
    )


def group_case(n: int, *shape: int, kind: str = "", lifts: bool = False) -> Case:
    batch, inputs, outputs, size, padding, side, stride = (*shape, 1)[:7]
    build = nn.SteerableLiftingConv2d if lifts else nn.SteerableGroupConv2d
    layer = build(inputs, outputs, size, padding, n, stride)
    x = torch.randn(batch, inputs, *[n] * (not lifts), side, side)
    exemplar = R2Conv(inputs, outputs, size, stride, padding, n, lifts)
    return _case(kind, layer, exemplar.in_layout, x, outputs, size, stride)


WIDE = [
    (1, 64, 64, 3, 1, 32),
    (16, 64, 64, 3, 1, 32),
    (16, 64, 256, 3, 1, 16),
    (2, 128, 128, 3, 1, 64),
    (8, 128, 256, 3, 1, 25),
    (1, 256, 256, 3, 1, 50),
    (16, 256, 256, 3, 1, 16),
]
MANY_SLICES = [(2, 64, 64, 3, 1, 32), (2, 64, 128, 3, 1, 25), (1, 128, 128, 3, 1, 40)]
#: CL1 to CL6 of the chapter's Table 5.1.
TABLE_5_1 = [
    (32, 1, 16, 9, 0, 28),
    (32, 16, 32, 7, 3, 20),
    (32, 32, 36, 7, 3, 10),
    (32, 36, 36, 7, 3, 10),
    (32, 36, 64, 7, 3, 5),
    (32, 64, 96, 5, 0, 5),
]
DETECTOR = [
    (2, 8, 8, 5, 2, 128),
    (4, 16, 16, 3, 1, 80),
    (4, 32, 32, 3, 1, 40),
    (1, 64, 64, 3, 1, 64),
]
WIDE_GROUPS = [
    (1, 64, 64, 3, 1, 32),
    (1, 128, 128, 3, 1, 16),
    (1, 64, 64, 5, 2, 20),
    (2, 64, 64, 7, 3, 10),
    (16, 64, 96, 5, 0, 5),
]
AWKWARD = [
    (1, 8, 8, 3, 1, 16),
    (2, 8, 8, 3, 1, 96),
    (1, 64, 64, 1, 0, 48),
    (1, 32, 64, 3, 1, 49, 2),
    (2, 8, 16, 3, 1, 64, 2),
    (4, 4, 4, 3, 1, 64),
]


def _coset(batch: int, channels: int, side: int) -> Case:
    x = torch.randn(batch, channels, 3, side, side)
    peers = [(GroupMax(), x), (GroupMax(), from_image(as_image(x), 3))]
    return Case(f"{batch} x {channels} x {side}²", nn.GroupCosetMaxPool(), x, peers)


def _awkward() -> Iterator[Case]:
    for shape in [*AWKWARD, (1, 512, 512, 3, 1, 8)]:
        yield ceconv_case(3, *shape, kind="CEConv2d, ")
    for build in (nn.CliffordConv2d, nn.RotConv2d, nn.SteerableCliffordConv2d):
        yield from (rotation_case(build, *shape, kind=f"{build.__name__}, ") for shape in AWKWARD)
    if not find_spec("e2cnn"):
        return
    yield from (group_case(8, *shape, kind="SteerableGroupConv2d, ") for shape in AWKWARD)
    yield group_case(8, 4, 3, 16, 7, 3, 64, kind="SteerableLiftingConv2d, ", lifts=True)


def _others() -> Iterator[Case]:
    for components, layers in {
        8: [
            nn.CliffordOrientationPool(32, 32, 8),
            nn.MaxOrientationPool(),
            nn.GroupCosetAvgPool(),
            ops.GroupFourierAnalysis(),
            ops.OrientationPool(torch.randn(1, 16, 8)),
        ],
        4: [ops.GroupFourierSynthesis(3)],
        2: [nn.VectorReLU(32), nn.MagnitudeBatchNorm2d(32), nn.VectorMaxPool2d(2)],
    }.items():
        x = torch.randn(4, 32, components, 40, 40)
        for layer in layers:
            peers = [(Defined(layer), x), (Defined(layer), from_image(as_image(x), components))]
            yield Case(type(layer).__name__, layer, x, peers)


def _plain() -> Iterator[Case]:
    plain = torch.nn
    for layer, peer in [
        (nn.GroupBatchNorm2d(32), partial(plain.BatchNorm2d, 64)),
        (nn.VectorBatchNorm2d(32), partial(plain.BatchNorm2d, 64)),
        (nn.MagnitudeBatchNorm2d(32), partial(plain.BatchNorm2d, 64)),
        (nn.WindowNorm2d(3), partial(plain.GroupNorm, 1, 64)),
        (nn.VectorReLU(32), plain.ReLU),
        (nn.GroupMaxPool2d(2), partial(plain.MaxPool2d, 2)),
        (nn.VectorMaxPool2d(2), partial(plain.MaxPool2d, 2)),
        (nn.VectorAvgPool2d(2), partial(plain.AvgPool2d, 2)),
    ]:
        x = torch.randn(4, 32, 2, 40, 40)
        peers = [(peer(), x.flatten(1, 2).to(memory_format=form)) for form in LAYOUTS]
        yield Case(f"{type(layer).__name__} / {type(peer()).__name__}", layer, x, peers)


def _each(make: Callable[..., Case], first: object, shapes: list[tuple]) -> Iterator[Case]:
    return (make(first, *shape) for shape in shapes)


EXPANDED, STACKED = "the expanded-filter convolution", "16 stacked orientations with max"
SUITES = dict(
    ceconv3=(f"CEConv2d, 3 rotations, against {EXPANDED}", _each(ceconv_case, 3, WIDE)),
    ceconv6=("The same at 6 rotations", _each(ceconv_case, 6, MANY_SLICES)),
    ceconv8=("The same at 8 rotations", _each(ceconv_case, 8, MANY_SLICES)),
    clifford=(
        f"CliffordConv2d against {STACKED}",
        _each(rotation_case, nn.CliffordConv2d, TABLE_5_1),
    ),
    rotconv=(f"RotConv2d against {STACKED}", _each(rotation_case, nn.RotConv2d, TABLE_5_1)),
    steerable=(
        f"SteerableCliffordConv2d against {STACKED}",
        _each(rotation_case, nn.SteerableCliffordConv2d, TABLE_5_1 + DETECTOR),
    ),
    group8=(
        "SteerableGroupConv2d, 8 orientations, against e2cnn",
        _each(group_case, 8, WIDE_GROUPS),
    ),
    group16=("The same at 16 orientations", _each(group_case, 16, WIDE_GROUPS)),
    coset=(
        "GroupCosetMaxPool, 3 rotations, against torch.max",
        (_coset(*shape) for shape in [(1, 64, 16), (16, 64, 32), (2, 256, 64)]),
    ),
    awkward=("Small, narrow, 1x1 and strided shapes, against the same peers", _awkward()),
    others=(
        "The other kernels against their reference implementations, at 4 x 32 x 40²",
        _others(),
    ),
    plain=("Norms and pools against the nearest plain layer, which does less", _plain()),
)


def handed_over(x: Tensor) -> Tensor:
    return from_image(as_image(x), x.shape[2]) if x.dim() == 5 else x


def row_of(case: Case, contiguous: bool, compiled: bool) -> Row:
    pairs = [(case.layer, case.x if contiguous else handed_over(case.x)), *case.peers]
    if compiled:
        torch.compiler.reset()
        pairs = [(torch.compile(case.layer, fullgraph=True), pairs[0][1]), pairs[0]]

    def jobs(make: Callable[[Module, Tensor], Job]) -> list[Job]:
        return [make(*pair) for pair in pairs]

    return Row(case.name, partial(jobs, forward_job), partial(jobs, training_job))


def print_growth(budget: float) -> None:
    print("\n## What ten times the batch or the pixels costs, in training\n")
    print("| from 2 x 32 x 48 x 40 | batch: time, memory | pixels: time, memory |\n|---|---|---|")
    for layer, components in [
        (nn.CEConv2d(3, 3, 32, 32, 3, padding=1), 3),
        (nn.CliffordConv2d(32, 32, 3, 1), 2),
        (nn.RotConv2d(32, 32, 3, 1), 2),
        (nn.SteerableCliffordConv2d(32, 32, 3, 1), 2),
        (nn.SteerableGroupConv2d(32, 32, 3, 1, 8), 8),
    ]:
        shapes = [(2, 48, 40), (20, 48, 40), (2, 120, 160)]
        inputs = (torch.randn(n, 32, components, h, w) for n, h, w in shapes)
        jobs = [training_job(layer, handed_over(x)) for x in inputs]
        times, peaks = race(jobs, budget), list(map(peak_megabytes, jobs))
        cells = (f"{times[i] / times[0]:.1f}x, {peaks[i] / peaks[0]:.1f}x" for i in (1, 2))
        print(f"| {type(layer).__name__} | {' | '.join(cells)} |", flush=True)


def main() -> None:
    names = [*SUITES, "growth"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--contiguous", action="store_true", help="give ours contiguous input")
    parser.add_argument("--seconds", type=float, default=0.4, help="spent on a figure, at least")
    parser.add_argument("--bfloat16", action="store_true", help="run both sides under autocast")
    parser.add_argument("--compiled", action="store_true", help="ours compiled against ours eager")
    args = parser.parse_args()
    torch.manual_seed(0)
    with torch.autocast("cpu", torch.bfloat16) if args.bfloat16 else contextlib.nullcontext():
        print(f"torch {torch.__version__}, {torch.get_num_threads()} threads")
        print(f"Peak: {machine_rate() / 1e9:.0f} GFLOP/s")
        for name in args.only:
            if name == "growth":
                print_growth(args.seconds)
            elif name.startswith("group") and not find_spec("e2cnn"):
                print(f"\nLeft out {name}, whose peer needs e2cnn")
            else:
                title, cases = SUITES[name]
                rows = (row_of(case, args.contiguous, args.compiled) for case in cases)
                print_table(
                    f"{name}, compiled against eager" if args.compiled else title,
                    rows,
                    args.seconds,
                )


if __name__ == "__main__":
    main()
