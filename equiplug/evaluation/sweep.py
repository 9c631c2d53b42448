"""AP against a change of the test images that a detector should be indifferent to."""

import copy
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from mmengine.runner import Runner

from ..datasets.transforms.color import ShiftHue
from ..datasets.transforms.geometric import TurnImage
from ..datasets.transforms.pipelines import find_step, pipeline_of
from .report import markdown_table, plot

_HEADLINES = re.compile(r"(m?AP_?\d*)$")  # not per class, nor by object size


class Sweep(NamedTuple):
    title: str
    degrees: range
    step: type
    place: Callable[[list[dict]], int]


SWEEPS = {
    "hue": Sweep(
        "hue shift", range(-180, 180, 30), ShiftHue, lambda steps: find_step(steps, "LoadImage") + 1
    ),
    # The rotation follows any resize, which would otherwise shrink its larger canvas.
    "angle": Sweep(
        "rotation", range(0, 360, 15), TurnImage, lambda steps: find_step(steps, "Pack")
    ),
}


def sweep(runner: Runner, name: str, folder: Path, only: Sequence[int] = ()) -> str:
    """Tests at every step, writes ``sweep_NAME.md`` and ``.png``, and returns the table."""
    title, amounts, step, place = SWEEPS[name]
    scores = {}
    for degrees in only or amounts:
        loader = copy.deepcopy(runner.cfg.test_dataloader)
        steps = pipeline_of(loader)
        steps.insert(place(steps), dict(type=step, degrees=degrees))
        runner.test_loop.dataloader = runner.build_dataloader(loader)
        scores[str(degrees)] = {k: v for k, v in runner.test().items() if _HEADLINES.search(k)}
    # CocoMetric reports nothing when nothing is detected.
    metrics = list(dict.fromkeys(key for found in scores.values() for key in found)) or ["AP"]
    series = {m: {x: [found.get(m, 0.0)] for x, found in scores.items()} for m in metrics}
    plot(folder / f"sweep_{name}.png", f"{title} (degrees)", {"AP": series})
    rows = ([x, *(f"{100 * series[m][x][0]:.1f}" for m in metrics)] for x in scores)
    table = markdown_table([title, *metrics], rows)
    (folder / f"sweep_{name}.md").write_text(table, encoding="utf-8")
    return table
