"""The table and the plot of a finished colour experiment."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from ..evaluation.report import Series, markdown_table, mean_and_spread, plot
from .experiment import Results

_METRICS = ("AP50", "AP75")


def summarise(results: Results, flag: str, detail: str, picture: Path) -> str:
    """Returns the tables, and plots the last of them."""
    overall = {
        metric: {
            model: {value: [run[metric] for run in runs] for value, runs in by_data.items()}
            for model, by_data in results.items()
        }
        for metric in _METRICS
    }
    if flag:
        axis, panels = flag, overall
        text = _tables(axis, panels)
    else:
        axis = "model"
        panels = {m: {"": {model: s[""] for model, s in overall[m].items()}} for m in _METRICS}
        text = _table(axis, {metric: panels[metric][""] for metric in _METRICS})
    if detail:
        axis = detail
        panels = {
            metric: {
                model: _gather(by_data[""], axis, metric) for model, by_data in results.items()
            }
            for metric in _METRICS
        }
        text += "\n" + _tables(axis, panels)
    plot(picture, axis, panels)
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
