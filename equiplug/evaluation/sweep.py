"""AP against a shift of the test images' hue."""

import copy
import re
from pathlib import Path

from mmengine.runner import Runner

from ..datasets.pipelines import insert_after, pipeline_of
from ..datasets.transforms import ShiftHue
from .report import markdown_table, plot

SHIFTS = range(-180, 180, 30)
_HEADLINES = re.compile(r"(m?AP_?\d*)$")  # not per class, nor by object size


def sweep_hue(runner: Runner, folder: Path) -> str:
    """Tests at every shift, writes ``sweep_hue.md`` and ``.png``, and returns the table."""
    scores = {}
    for degrees in SHIFTS:
        loader = copy.deepcopy(runner.cfg.test_dataloader)
        insert_after(pipeline_of(loader), "LoadImage", dict(type=ShiftHue, degrees=degrees))
        runner.test_loop.dataloader = runner.build_dataloader(loader)
        scores[str(degrees)] = {k: v for k, v in runner.test().items() if _HEADLINES.search(k)}
    # CocoMetric reports nothing when nothing is detected.
    metrics = list(dict.fromkeys(name for found in scores.values() for name in found)) or ["AP"]
    series = {m: {x: [found.get(m, 0.0)] for x, found in scores.items()} for m in metrics}
    plot(folder / "sweep_hue.png", "hue shift (degrees)", {"AP": series})
    rows = ([x, *(f"{100 * series[m][x][0]:.1f}" for m in metrics)] for x in scores)
    table = markdown_table(["hue shift", *metrics], rows)
    (folder / "sweep_hue.md").write_text(table, encoding="utf-8")
    return table
