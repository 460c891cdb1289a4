"""Charts of a training and of its test results, as PNG files for the report and for MLflow."""

import warnings
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter

from sightmill.artifacts import Answer, History
from sightmill.evaluation import confidence

# Past this many classes, the confusion chart shows those with the most mistakes.
_MOST_CLASSES = 100
_LONGEST_NAME = 28


def write(folder: Path, history: History, answers: Sequence[Answer]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    figures = {"curves": _curves(history), "calibration": _calibration(answers), "confusion": _confusion(answers)}
    with warnings.catch_warnings():
        # A script that the font lacks. The report's own matrix is text, and shows every name.
        warnings.filterwarnings("ignore", "Glyph")
        for name, figure in figures.items():
            figure.savefig(folder / f"{name}.png", dpi=110)


def most_mistaken(answers: Sequence[Answer]) -> list[str]:
    """The classes for a confusion matrix, in name order."""
    mistakes = Counter({name: 0 for a in answers for name in (a.label, a.predicted) if name})
    mistakes.update(name for a in answers if not a.right for name in (a.label, a.predicted) if name)
    return sorted(name for name, _ in mistakes.most_common(_MOST_CLASSES))


def _curves(history: History) -> Figure:
    figure = Figure((10, 3.4), layout="constrained")
    loss, score = figure.subplots(1, 2)
    epochs, per_epoch = history.epochs, history.epochs[0].step / history.epochs[0].epoch
    numbers = [epoch.epoch for epoch in epochs]
    loss.plot([point.step / per_epoch for point in history.steps], [p.loss for p in history.steps], label="training")
    loss.plot(numbers, [epoch.val_loss for epoch in epochs], ".-", label="validation")
    loss.set_title("Loss")
    score.plot(numbers, [epoch.score(history.metric) for epoch in epochs], ".-", color="C1", label="validation")
    score.set_title(history.metric.replace("_", " ").capitalize())
    score.yaxis.set_major_formatter(PercentFormatter(1))
    for axes in (loss, score):
        axes.axvline(history.best.epoch, color="grey", linestyle=":", label="epoch kept")
        axes.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
        axes.set_xlabel("Epoch")
        axes.legend(frameon=False)
    return figure


def _calibration(answers: Sequence[Answer]) -> Figure:
    figure, bins = Figure((4.4, 4), layout="constrained"), confidence.bins(answers)
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="grey", linestyle=":")
    sizes = [12 + 400 * tally.images / len(answers) for tally in bins]
    axes.scatter([tally.confidence for tally in bins], [tally.accuracy for tally in bins], sizes, clip_on=False)
    axes.set(xlabel="Confidence", ylabel="Accuracy", title="Calibration (area is images)")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return figure


def _confusion(answers: Sequence[Answer]) -> Figure:
    names = most_mistaken(answers)
    counts, totals = Counter((a.label, a.predicted) for a in answers), Counter(a.label for a in answers)
    shares = np.array([[counts[label, other] / max(1, totals[label]) for other in names] for label in names])
    side = 4 + 0.13 * len(names)
    figure = Figure((side, side), layout="constrained")
    axes = figure.subplots()
    # The root makes a few mistakes visible beside a full diagonal.
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1)
    shown = [name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…" for name in names]
    axes.set_xticks(range(len(names)), shown, rotation=90, fontsize=7, parse_math=False)
    axes.set_yticks(range(len(names)), shown, fontsize=7, parse_math=False)
    axes.set(xlabel="Predicted", ylabel="Label", title="Confusion")
    return figure
