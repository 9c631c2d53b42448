"""Races ours against its peers, and prints Markdown."""

import statistics
from collections.abc import Callable, Iterable
from typing import NamedTuple

from timing import REPEATS, Job, peak_megabytes, race, share_of_rate


class Row(NamedTuple):
    """Each makes its jobs when it is their turn: ours, then the peer's settings."""

    name: str
    forward: Callable[[], list[Job]]
    training: Callable[[], list[Job]]


def print_table(title: str, rows: Iterable[Row], budget: float, least: int = REPEATS) -> None:
    print(f"\n## {title}\n")
    forward = "forward: ours, peer (ms) | ratio | of peak"
    print(f"| | {forward} | training: ours, peer (ms) | ratio | its memory: ours, peer (MB) |")
    print("|---" * 7 + "|")
    ratios: tuple[list[float], list[float]] = [], []
    for row in rows:
        cells = [row.name]
        for make, found in zip(row[1:], ratios, strict=True):
            jobs = make()
            ours, *peers = race(jobs, budget, least)
            found.append(min(peers) / ours)
            cells += [f"{_rounded(ours * 1e3)}, {_rounded(min(peers) * 1e3)}", f"{found[-1]:.2f}x"]
            if make is row.forward:
                cells.append(f"{share_of_rate(jobs[0], ours):.0%}")
            else:
                pair = jobs[0], jobs[1 + peers.index(min(peers))]
                cells.append(", ".join(_rounded(peak_megabytes(job)) for job in pair))
        print("|", " | ".join(cells), "|", flush=True)
    forward, training = map(statistics.geometric_mean, ratios)
    print(f"| **geometric mean** | | **{forward:.2f}x** | | | **{training:.2f}x** | |")


def _rounded(value: float) -> str:
    return f"{value:.3g}" if value < 100 else f"{value:.0f}"
