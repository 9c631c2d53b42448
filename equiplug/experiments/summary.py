"""The table and the plot of a finished grid."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..evaluation.report import Series, markdown_table, mean_and_spread, plot
from .color import Experiment

_METRICS = ("AP50", "AP75")
#: For each model and data set, the result of each seed.
Results = Mapping[str, Mapping[str, Sequence[dict]]]


def summarise(experiment: Experiment, results: Results, folder: Path) -> str:
    """Writes ``results.md`` and ``results.png``, and returns the former."""
    overall = {
        metric: {
            model: {value: [run[metric] for run in runs] for value, runs in by_data.items()}
            for model, by_data in results.items()
        }
        for metric in _METRICS
    }
    if experiment.flag:
        axis, panels = experiment.flag, overall
        text = _tables(axis, panels)
    else:
        axis = "model"
        panels = {m: {"": {model: s[""] for model, s in overall[m].items()}} for m in _METRICS}
        text = _table(axis, {metric: panels[metric][""] for metric in _METRICS})
    if experiment.per_class or experiment.curves:
        axis = "class" if experiment.per_class else "epoch"
        panels = {
            metric: {
                model: _gather(by_data[""], axis, metric) for model, by_data in results.items()
            }
            for metric in _METRICS
        }
        text += "\n" + _tables(axis, panels)
    plot(folder / "results.png", axis, panels)
    (folder / "results.md").write_text(text, encoding="utf-8")
    return text


def _gather(runs: Sequence[dict], axis: str, metric: str) -> dict[str, list[float]]:
    series: dict[str, list[float]] = {}
    for run in runs:
        for x, value in run[axis][metric].items():
            series.setdefault(x, []).append(value)
    return series


def _tables(axis: str, panels: Mapping[str, Mapping[str, Series]]) -> str:
    return "\n".join(f"{metric}\n\n{_table(axis, columns)}" for metric, columns in panels.items())


def _table(axis: str, columns: Mapping[str, Series]) -> str:
    xs = dict.fromkeys(x for series in columns.values() for x in series)
    rows = ([x, *(mean_and_spread(s[x]) if x in s else "" for s in columns.values())] for x in xs)
    return markdown_table([axis, *columns], rows)
