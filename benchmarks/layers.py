"""Times equiplug's layers beside their peers: ``python benchmarks/layers.py``.

Each table has shapes that are drawn from ``--seed``, and those of the shipped networks.
A peer runs in both memory formats and is scored by the faster. Our layers get their input as
another of our layers would hand it over, or, with ``--contiguous``, as ``torch.randn`` does.
"""

import argparse
import contextlib
import copy
import math
import random
from collections.abc import Callable, Iterator
from functools import partial
from importlib.util import find_spec
from typing import NamedTuple

import torch
from peers import (
    LAYOUTS,
    Defined,
    ExpandedGroupConv,
    GroupMax,
    PlainBlock,
    R2Conv,
    StackedOrientations,
)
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
    name = f"{kind}{len(x)} x {x.shape[1]} to {outputs} x {x.shape[-2]}x{x.shape[-1]}"
    name += f", {size}x{size}"
    peers = [(peer(form), x.flatten(1, -3).to(memory_format=form)) for form in LAYOUTS]
    return Case(name + (f", stride {stride}" if stride > 1 else ""), layer, x, peers)


def _sides(side: int | tuple[int, int]) -> tuple[int, int]:
    return (side, side) if isinstance(side, int) else side


# A shape is batch, channels in and out, kernel size, padding, side or sides, and perhaps a stride.
def ceconv_case(n: int, *shape: int, kind: str = "") -> Case:
    batch, inputs, outputs, size, padding, side, stride = (*shape, 1)[:7]
    layer = nn.CEConv2d(n, n, inputs, outputs, size, False, stride, padding)
    peer = partial(ExpandedGroupConv, layer.weight, stride, padding)
    return _case(
        kind, layer, peer, torch.randn(batch, inputs, n, *_sides(side)), outputs, size, stride
    )


def rotation_case(build: Callable[..., Module], *shape: int, kind: str = "") -> Case:
    batch, inputs, outputs, size, padding, side, stride = (*shape, 1)[:7]
    layer = build(inputs, outputs, size, padding, stride=stride)
    peer = partial(StackedOrientations, inputs, outputs, size, stride, padding)
    return _case(
        kind, layer, peer, torch.randn(batch, inputs, 2, *_sides(side)), outputs, size, stride
    )


def group_case(n: int, *shape: int, kind: str = "", lifts: bool = False) -> Case:
    batch, inputs, outputs, size, padding, side, stride = (*shape, 1)[:7]
    build = nn.SteerableLiftingConv2d if lifts else nn.SteerableGroupConv2d
    layer = build(inputs, outputs, size, padding, n, stride)
    x = torch.randn(batch, inputs, *[n] * (not lifts), *_sides(side))
    exemplar = R2Conv(inputs, outputs, size, stride, padding, n, lifts)
    return _case(kind, layer, exemplar.in_layout, x, outputs, size, stride)


def drawn(seed: int, widths: tuple[int, int], sizes: tuple[int, ...], copies: int) -> list[tuple]:
    """Five shapes on which a peer with this many ``copies`` of each filter does 0.3 to 6 GMAC."""
    rng, shapes = random.Random(f"{seed} {widths} {copies}"), []
    while len(shapes) < 5:
        batch, size = rng.randint(1, 8), rng.choice(sizes)
        inputs, outputs = (round(math.exp(rng.uniform(*map(math.log, widths)))) for _ in range(2))
        sides = rng.randint(12, 96), rng.randint(12, 96)
        if 0.3e9 < math.prod([batch, inputs, outputs, size**2, *sides, copies]) < 6e9:
            shapes.append((batch, inputs, outputs, size, size // 2, sides))
    return shapes


#: ColorResNet-18's first three stages on a 256x192 image.
COLOR_RESNET = [(1, 64 << i, 64 << i, 3, 1, (48 >> i, 64 >> i)) for i in range(3)]
#: CL1 to CL6 of the chapter's Table 5.1.
TABLE_5_1 = [
    (32, 1, 16, 9, 0, 28),
    (32, 16, 32, 7, 3, 20),
    (32, 32, 36, 7, 3, 10),
    (32, 36, 36, 7, 3, 10),
    (32, 36, 64, 7, 3, 5),
    (32, 64, 96, 5, 0, 5),
]
#: The pyramids of sizes s and m, on HIT-UAV's images and on its training windows.
PYRAMID = [(1, 16, 16, 3, 1, (32, 40)), (6, 16, 16, 3, 1, 20), (1, 64, 64, 3, 1, (32, 40))]
#: The backbones of sizes s and m, on the same.
TURN_NET = [
    (1, 8, 16, 4, 1, (64, 80), 2),
    (1, 16, 16, 3, 1, (32, 40)),
    (6, 16, 16, 3, 1, 20),
    (1, 32, 32, 3, 1, (32, 40)),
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


def suites(seed: int) -> dict[str, tuple[str, Iterator[Case]]]:
    """Each table's title and cases, by its name."""

    def ceconv(n: int, widest: int, shipped: list[tuple]) -> tuple[str, Iterator[Case]]:
        shapes = drawn(seed, (48, widest), (3,), n * n) + shipped
        title = f"CEConv2d, {n} rotations, against the expanded-filter convolution"
        return title, (ceconv_case(n, *shape) for shape in shapes)

    def vectors(build: type, shipped: list[tuple]) -> tuple[str, Iterator[Case]]:
        shapes = drawn(seed, (8, 96), (3, 5, 7), 32) + shipped
        title = f"{build.__name__} against 16 stacked orientations with max"
        return title, (rotation_case(build, *shape) for shape in shapes)

    def group(n: int, widths: tuple[int, int], shipped: list[tuple]) -> tuple[str, Iterator[Case]]:
        shapes = drawn(seed, widths, (3, 5), n * n) + shipped
        title = f"SteerableGroupConv2d, {n} orientations, {widths} channels, against e2cnn"
        return title, (group_case(n, *shape) for shape in shapes)

    pools = [(1, 64, 16), (16, 64, 32), (2, 256, 64)]
    return dict(
        ceconv3=ceconv(3, 256, COLOR_RESNET),
        ceconv6=ceconv(6, 128, []),
        clifford=vectors(nn.CliffordConv2d, TABLE_5_1),
        rotconv=vectors(nn.RotConv2d, TABLE_5_1),
        steerable=vectors(nn.SteerableCliffordConv2d, PYRAMID),
        group8=group(8, (8, 32), TURN_NET),
        group16=group(16, (24, 64), []),
        coset=("GroupCosetMaxPool against torch.max", (_coset(*shape) for shape in pools)),
        awkward=("Small, narrow, 1x1 and strided shapes, against the same peers", _awkward()),
        others=("The other kernels against their references, at 4 x 32 x 40²", _others()),
        plain=("Norms and pools against the nearest plain layer, which does less", _plain()),
    )


def as_block(case: Case) -> Case:
    """Adds the norm and the activation that the shipped networks have, and the peer's own."""
    if isinstance(case.peers[0][0], StackedOrientations):
        ours = [nn.VectorBatchNorm2d(case.layer.out_channels)]
    else:
        ours = [nn.GroupBatchNorm2d(case.layer.out_channels), torch.nn.ReLU()]
    peers = [(PlainBlock(peer, peer(x).shape[1]), x) for peer, x in case.peers]
    return case._replace(layer=torch.nn.Sequential(case.layer, *ours), peers=peers)


def handed_over(x: Tensor) -> Tensor:
    return from_image(as_image(x), x.shape[2]) if x.dim() == 5 else x


def row_of(case: Case, contiguous: bool, compiled: bool) -> Row:
    pairs = [(case.layer, case.x if contiguous else handed_over(case.x)), *case.peers]
    if compiled:
        torch.compiler.reset()
        pairs = [(torch.compile(case.layer, fullgraph=True), pairs[0][1]), pairs[0]]

    def jobs(make: Callable[[Module, Tensor], Job]) -> list[Job]:
        (ours, x), *peers = pairs
        if make is forward_job and isinstance(ours, torch.nn.Sequential):
            nn.fold_norms(ours := copy.deepcopy(ours).eval())
        return [make(ours, x), *(make(*pair) for pair in peers)]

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
    names = [*suites(0), "growth"]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=names, default=names)
    parser.add_argument("--seed", type=int, default=1, help="of the shapes; 0 is for tuning")
    parser.add_argument("--blocks", action="store_true", help="add a norm and an activation")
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
                title, cases = suites(args.seed)[name]
                cases = map(as_block, cases) if args.blocks else cases
                rows = (row_of(case, args.contiguous, args.compiled) for case in cases)
                print_table(
                    f"{name}, compiled against eager" if args.compiled else title,
                    rows,
                    args.seconds,
                )


if __name__ == "__main__":
    main()
