"""The table and the pictures that a run ends with."""

import warnings
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
from matplotlib import rc_context
from matplotlib.figure import Figure

from ...datasets.formats.images import read_image
from ..drawing import class_colour, draw
from ..inputs import output_stems
from ..outputs import write_picture
from .fingerprint import spread_evenly
from .scoring import THRESHOLDS, Example, Scores

_EXAMPLES = 8
#: Each half of an example has a longer side within this range.
_PICTURE_SIDES = (480, 1280)
#: Legends and numbers in cells are legible up to this many classes.
_FEW_CLASSES = 25


def table(summary: dict) -> str:
    columns = ("objects", "AP50", "AP75", "precision", "recall")
    total = sum(row["objects"] for row in summary["classes"].values())
    rows = [*summary["classes"].items(), ("all", summary | dict(objects=total))]
    width = max(len(name) for name, _ in rows) + 2
    lines = ["class".ljust(width) + "".join(f"{column:>10}" for column in columns)]
    for name, row in rows:
        cells = (f"{row[column]:>10.{column != 'objects':d}f}" for column in columns)
        lines.append(name.ljust(width) + "".join(cells))
    return "\n".join(lines)


def write_plots(folder: Path, scores: Scores, losses: np.ndarray) -> None:
    # Class names are text, never formulas, and may have letters that the font lacks.
    with rc_context({"text.parse_math": False}), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph")
        _curves(scores, losses).savefig(folder / "curves.png", dpi=110)
        _confusion(scores).savefig(folder / "confusion.png", dpi=110)


def _curves(scores: Scores, losses: np.ndarray) -> Figure:
    figure = Figure(figsize=(14, 4.2), layout="constrained")
    training, by_class, by_threshold = figure.subplots(1, 3)
    window = max(len(losses) // 50, 1)
    smooth = np.convolve(losses, np.ones(window) / window, "valid")
    training.plot(np.arange(len(smooth)) + window, smooth)
    training.set(xlabel="step", ylabel="training loss", ylim=(0, None))

    for name, curve in scores.curves.items():
        colour = np.array(class_colour(scores.classes.index(name))[::-1]) / 255 * 0.8
        by_class.plot(100 * curve.recall, 100 * curve.precision, color=colour)
    if len(scores.curves) <= _FEW_CLASSES:
        by_class.legend(by_class.lines, scores.curves, fontsize="x-small", loc="lower left")
    by_class.set(xlabel="recall at IoU 0.5", ylabel="precision", xlim=(0, 101), ylim=(0, 101))

    for name, line in dict(precision=scores.precision, recall=scores.recall, F1=scores.f1).items():
        by_threshold.plot(THRESHOLDS, 100 * line, label=name)
    by_threshold.axvline(scores.score_thr, color="grey", linestyle="--", label="chosen")
    by_threshold.set(xlabel="score threshold", xlim=(0, 1), ylim=(0, 101))
    by_threshold.legend()
    for axes in figure.axes:
        axes.grid(alpha=0.3)
    return figure


def _confusion(scores: Scores) -> Figure:
    names, matrix = [*scores.classes, "(background)"], scores.confusion
    side = min(3.5 + 0.35 * len(names), 16)
    figure = Figure(figsize=(side, side), layout="constrained")
    axes = figure.subplots()
    shares = matrix / np.maximum(matrix.sum(axis=1, keepdims=True), 1)
    axes.imshow(shares, cmap="Blues", vmin=0, vmax=1)
    places = range(0, len(names), len(names) // 100 + 1)
    axes.set_xticks(places, [names[i][:30] for i in places], rotation=90)
    axes.set_yticks(places, [names[i][:30] for i in places])
    axes.set(xlabel=f"detected, with a score of {scores.score_thr} or more", ylabel="labelled")
    for row, column in np.argwhere(matrix) if len(names) <= _FEW_CLASSES else ():
        colour = "white" if shares[row, column] > 0.5 else "black"
        axes.text(column, row, matrix[row, column], ha="center", va="center", color=colour)
    return figure


def write_examples(folder: Path, examples: Sequence[Example], score_thr: float) -> None:
    """Pictures with the labels on the left, and the detections on the right."""
    folder.mkdir(exist_ok=True)
    chosen = spread_evenly([x for x in examples if len(x.labels)], _EXAMPLES)
    for example, stem in zip(chosen, output_stems([x.image.path for x in chosen]), strict=True):
        pixels, side = read_image(example.image.path), max(example.image.size)
        scale = float(np.clip(side, *_PICTURE_SIDES)) / side
        size = [max(round(side * scale), 1) for side in example.image.size]
        left = cv2.resize(
            pixels, size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC
        )
        right = example.result.above(score_thr).draw(left.copy(), scale)
        draw(
            left, scale * example.quads, example.labels, example.image.names, example.result.heading
        )
        gap = np.full((len(left), 8, 3), 255, np.uint8)
        write_picture(folder / f"{stem}.jpg", np.hstack([left, gap, right]))
