"""Tables and plots of results."""

import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

#: For each x, the values of several runs.
Series = Mapping[str, Sequence[float]]


def markdown_table(header: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    def line(cells: Sequence[str]) -> str:
        return "| " + " | ".join(re.sub(r"([\\|<`*])", r"\\\1", cell) for cell in cells) + " |\n"

    return line(header) + "|---" * len(header) + "|\n" + "".join(map(line, rows))


def mean_and_spread(values: Sequence[float], scale: float = 100, decimals: int = 1) -> str:
    """In points by default, with the sample standard deviation if there are several values."""
    spread = f" ± {scale * np.std(values, ddof=1):.{decimals}f}" if len(values) > 1 else ""
    return f"{scale * np.mean(values):.{decimals}f}{spread}"


def plot(path: Path, x_label: str, panels: Mapping[str, Mapping[str, Series]]) -> None:
    """One panel for each metric, with a line through the means of each named series."""
    ticks = list(dict.fromkeys(x for lines in panels.values() for s in lines.values() for x in s))
    figure = Figure(figsize=(min(max(6, len(ticks) / 3), 12), 3.2 * len(panels)), layout="tight")
    for axes, (metric, lines) in zip(
        figure.subplots(len(panels), squeeze=False)[:, 0], panels.items(), strict=True
    ):
        for name, series in lines.items():
            means = [100 * np.mean(v) for v in series.values()]
            spreads = [100 * np.std(v, ddof=len(v) > 1) for v in series.values()]
            places = [ticks.index(x) for x in series]
            axes.errorbar(places, means, spreads, label=name, marker="o", markersize=3, capsize=2)
        step = -(-len(ticks) // 30)
        axes.set_xticks(range(0, len(ticks), step), ticks[::step], parse_math=False)
        axes.set(xlabel=x_label, ylabel=metric)
        axes.grid(alpha=0.3)
        if len(lines) > 1:
            axes.legend(ncols=2, fontsize="small")
    figure.savefig(path, dpi=120)
