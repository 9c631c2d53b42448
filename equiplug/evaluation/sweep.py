"""AP against a change of the test images that a detector should be indifferent to."""

import copy
import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from mmengine.runner import Runner

from ..datasets.transforms.color import ChangeLight, ShiftHue
from ..datasets.transforms.geometric import TurnImage
from ..datasets.transforms.pipelines import find_step, pipeline_of
from .report import markdown_table, plot

_HEADLINES = re.compile(r"(m?AP_?\d*)$")  # not per class, nor by object size


class Sweep(NamedTuple):
    title: str
    amounts: Sequence[float]
    step: type
    #: The step's argument that takes the amount.
    argument: str


_FACTORS = 0.4, 0.55, 0.75, 1, 1.3, 1.8, 2.5
SWEEPS = {
    "hue": Sweep("hue shift", range(-180, 180, 30), ShiftHue, "degrees"),
    "angle": Sweep("rotation", range(0, 360, 15), TurnImage, "degrees"),
    "white-balance": Sweep("red over blue", _FACTORS, ChangeLight, "white_balance"),
    **{x: Sweep(x, _FACTORS, ChangeLight, x) for x in ("exposure", "contrast", "saturation")},
}


def sweep(runner: Runner, name: str, folder: Path, only: Sequence[float] = ()) -> str:
    """Tests at every step, writes ``sweep_NAME.md`` and ``.png``, and returns the table."""
    title, amounts, step, argument = SWEEPS[name]
    scores = {}
    for amount in only or amounts:
        loader = copy.deepcopy(runner.cfg.test_dataloader)
        steps = pipeline_of(loader)
        # The rotation follows any resize, which would otherwise shrink its larger canvas.
        place = find_step(steps, "Pack") if name == "angle" else find_step(steps, "LoadImage") + 1
        steps.insert(place, {"type": step, argument: amount})
        runner.test_loop.dataloader = runner.build_dataloader(loader)
        scores[f"{amount:g}"] = {k: v for k, v in runner.test().items() if _HEADLINES.search(k)}
    # CocoMetric reports nothing when nothing is detected.
    metrics = list(dict.fromkeys(key for found in scores.values() for key in found)) or ["AP"]
    series = {m: {x: [found.get(m, 0.0)] for x, found in scores.items()} for m in metrics}
    unit = "degrees" if argument == "degrees" else "factor"
    plot(folder / f"sweep_{name}.png", f"{title} ({unit})", {"AP": series})
    rows = ([x, *(f"{100 * series[m][x][0]:.1f}" for m in metrics)] for x in scores)
    table = markdown_table([title, *metrics], rows)
    (folder / f"sweep_{name}.md").write_text(table, encoding="utf-8")
    return table
