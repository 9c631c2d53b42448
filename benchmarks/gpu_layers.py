"""Times the layers beside their peers on a GPU, and measures their symmetry in each precision.

Both sides run with torch's default settings, and then under bfloat16 autocast.
"""

import argparse
import contextlib
import statistics
from collections.abc import Callable, Iterator
from importlib.util import find_spec

import torch
from layers import TABLE_5_1, Case, ceconv_case, group_case, handed_over, rotation_case
from layers import suites as cpu_suites
from timing import Job, forward_job, race, training_job, wait_for_turn
from torch.nn import Conv2d, Flatten, ReLU, Sequential, Unflatten

from equiplug import nn
from equiplug.ops.precision import without_tf32

#: Calls follow each other as they do in a network, so launches overlap with the device's work.
CALLS = 8
LEFT_OUT = "group16", "plain"


def suites() -> Iterator[tuple[str, list[Case]]]:
    """Yields shapes that fill a GPU, and then those of the CPU's benchmark, which mostly do not."""
    levels = [(2, 256, 256, 3, 1, 200), (2, 256, 256, 3, 1, 100), (2, 64, 256, 1, 0, 200)]
    yield "CEConv2d, at detector sizes", [ceconv_case(3, *shape) for shape in levels]
    large = [(200, *shape[1:]) for shape in TABLE_5_1] + [(2, 64, 64, 3, 1, 256)]
    for build in (nn.CliffordConv2d, nn.SteerableCliffordConv2d):
        yield f"{build.__name__}, large", [rotation_case(build, *shape) for shape in large]
    if find_spec("e2cnn"):
        stages = [(2, c, c, 3, 1, side) for c, side in [(16, 256), (32, 128), (64, 64), (96, 32)]]
        yield "SteerableGroupConv2d, at DOTA's sizes", [group_case(8, *shape) for shape in stages]
    for name, (title, cases) in cpu_suites(1).items():
        if name not in LEFT_OUT and (find_spec("e2cnn") or not name.startswith("group")):
            yield title, list(cases)


def microseconds(case: Case, make: Callable[..., Job], device: torch.device) -> tuple[float, float]:
    """Returns the time of one call of ours, and of the peer in its faster memory format."""

    def in_a_row(job: Job) -> Job:
        return lambda: [job() and None for _ in range(CALLS)]

    pairs = [(case.layer, handed_over(case.x.to(device))), *case.peers]
    jobs = [in_a_row(make(layer.to(device), x.to(device))) for layer, x in pairs]
    ours, *peers = (1e6 * time / CALLS for time in race(jobs, budget=0.02, least=3))
    return ours, min(peers)


def print_speeds(title: str, cases: list[Case], device: torch.device) -> None:
    print(f"\n### {title}\n")
    print("| ours, peer (µs): ratio | forward | training | forward, bf16 | training, bf16 |")
    print("|---" * 5 + "|")
    ratios = []
    for case in cases:
        times = []
        for enabled in (False, True):
            with torch.autocast(device.type, torch.bfloat16, enabled):
                times += [microseconds(case, make, device) for make in (forward_job, training_job)]
        ratios.append([peer / ours for ours, peer in times])
        cells = (f"{ours:.0f}, {peer:.0f}: {peer / ours:.2f}" for ours, peer in times)
        print(f"| {case.name} | {' | '.join(cells)} |", flush=True)
    for name, summary in [("geometric mean", statistics.geometric_mean), ("least", min)]:
        cells = (f"**{summary(column):.2f}**" for column in zip(*ratios, strict=True))
        print(f"| **{name}** | {' | '.join(cells)} |")


def print_symmetry(device: torch.device) -> None:
    print("\n### Relative error of a quarter turn or a hue shift, in evaluation\n")
    print("| on 2 x 32 x 64² | float32 | TF32 | bfloat16 |\n|---|---|---|---|")
    field, slices = nn.turn_field, nn.turn_orientations
    deep = [x for _ in range(8) for x in (nn.SteerableGroupConv2d(32, 32, 3, 1, 8), ReLU())]
    plain = Flatten(1, 2), Conv2d(64, 64, 3, padding=1), Unflatten(1, (32, 2))
    for name, layer, components, before, after in [
        ("CEConv2d", nn.CEConv2d(3, 3, 32, 32, 3), 3, nn.roll_group, nn.roll_group),
        ("CliffordConv2d", nn.CliffordConv2d(32, 32, 7), 2, field, field),
        ("RotConv2d", nn.RotConv2d(32, 32, 7), 2, field, field),
        ("SteerableCliffordConv2d", nn.SteerableCliffordConv2d(32, 32, 3), 2, field, field),
        ("CliffordOrientationPool", nn.CliffordOrientationPool(32, 32, 8), 8, slices, field),
        ("SteerableGroupConv2d", deep[0], 8, slices, slices),
        ("eight of them, with ReLUs", Sequential(*deep), 8, slices, slices),
        ("a plain convolution", Sequential(*plain), 2, field, field),
    ]:
        x, errors = torch.randn(2, 32, components, 64, 64).to(device), []
        layer.to(device).eval().requires_grad_(False)
        half = torch.autocast(device.type, torch.bfloat16)
        for precision in (without_tf32(), contextlib.nullcontext(), half):
            with precision:
                found, expected = layer(before(x)).double(), after(layer(x)).double()
            errors.append(f"{(found - expected).norm() / expected.norm():.0e}")
        print(f"| {name} | {' | '.join(errors)} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wait", action="store_true", help="prepare, then wait for a line")
    args = parser.parse_args()
    torch.manual_seed(0)
    device, prepared = torch.device("cuda"), list(suites())
    wait_for_turn(args.wait)
    print_symmetry(device)
    while prepared:
        print_speeds(*prepared.pop(0), device)


if __name__ == "__main__":
    main()
