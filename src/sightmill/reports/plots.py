"""Charts of a training and of its test results, as PNG files for the report and for MLflow."""

import warnings
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator, PercentFormatter
from sklearn.metrics import precision_recall_curve

from sightmill.artifacts import Answer, CrossValidation, History, classes_in
from sightmill.evaluation import alarms, intervals, metrics, selective

_CURVES_NAMED = 6
_LONGEST_NAME = 28


def write(folder: Path, figures: Mapping[str, Figure]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with warnings.catch_warnings():
        # A script that the font lacks. The report's own matrix is text, and shows every name.
        warnings.filterwarnings("ignore", "Glyph")
        for name, figure in figures.items():
            figure.savefig(folder / f"{name}.png", dpi=110)


def of_a_classifier(answers: Sequence[Answer], history: History) -> dict[str, Figure]:
    figures = {"curves": _curves(history), "calibration": _calibration(answers), "review": _review(answers)}
    found = history.cross_validation
    return figures | ({"learning": _learning(found, history.metric)} if found else {})


def anomaly_scores(answers: Sequence[Answer]) -> Figure:
    axes = (figure := Figure((7, 3.4), layout="constrained")).subplots()
    edges = np.histogram_bin_edges([1, *(answer.anomaly_score or 0 for answer in answers)], 40)
    for side, name, colour in zip(alarms.sides(answers), ("good", "defects"), ("C0", "C3"), strict=True):
        if scores := [answer.anomaly_score or 0 for answer in side]:
            shares = np.full(len(scores), 1 / len(scores))
            axes.hist(scores, edges.tolist(), weights=shares, color=colour, alpha=0.6, label=f"{name} ({len(side):,})")
    axes.axvline(1, color="grey", linestyle=":", label="threshold")
    axes.set(xlabel="Anomaly score", ylabel="Share of those images")
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False)
    return figure


def _curves(history: History) -> Figure:
    figure = Figure((10, 3.4), layout="constrained")
    loss, score = figure.subplots(1, 2)
    epochs, per_epoch = history.epochs, history.epochs[0].step / history.epochs[0].epoch
    numbers = [epoch.epoch for epoch in epochs]
    loss.plot(
        [point.step / per_epoch for point in history.steps], [p.loss for p in history.steps], ".-", label="training"
    )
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


def _learning(found: CrossValidation, metric: str) -> Figure:
    axes = (figure := Figure((5.4, 3.6), layout="constrained")).subplots()
    axes.plot(*zip(*found.curve, strict=True), "o-", color="C1", label="measured")
    axes.plot(*zip(found.curve[-1], *found.expected, strict=True), ":", color="C1", label="expected")
    axes.axvline(found.expected[0][0], color="grey", linestyle=":", label="your images")
    axes.set(xlabel="Images learned from", title=metric.replace("_", " ").capitalize(), xlim=(0, None))
    axes.yaxis.set_major_formatter(PercentFormatter(1))
    axes.legend(frameon=False)
    return figure


def _calibration(answers: Sequence[Answer]) -> Figure:
    figure, bins = Figure((4.4, 4), layout="constrained"), metrics.bins(answers)
    axes = figure.subplots()
    axes.plot([0, 1], [0, 1], color="grey", linestyle=":")
    sizes = [12 + 400 * tally.images / len(answers) for tally in bins]
    axes.scatter([tally.confidence for tally in bins], [tally.accuracy for tally in bins], sizes, clip_on=False)
    axes.set(xlabel="Confidence", ylabel="Accuracy", title="Calibration (area is images)")
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return figure


def _review(answers: Sequence[Answer]) -> Figure:
    axes = (figure := Figure((5.4, 3.8), layout="constrained")).subplots()
    wrong = np.cumsum([not answer.right for answer in sorted(answers, key=lambda answer: -answer.confidence)])
    counts = np.arange(1, len(answers) + 1)
    # One mistake among the first few would dwarf the rest.
    axes.plot(*(values[len(answers) // 20 :] for values in (counts / len(answers), wrong / counts)), clip_on=False)
    if marked := selective.scores(answers):
        axes.plot(*marked.values(), "o", color="C1", label="this model", clip_on=False)
        axes.legend(frameon=False)
    axes.set(xlabel="Answers passed unchecked", ylabel="Wrong among them", xlim=(0, 1))
    axes.set_ylim(0, max(0.02, axes.get_ylim()[1]))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return figure


def confusion(answers: Sequence[Answer], names: Sequence[str]) -> Figure:
    counts, totals = Counter((a.label, a.predicted) for a in answers), Counter(a.label for a in answers)
    shares = np.array([[counts[label, other] / max(1, totals[label]) for other in names] for label in names])
    side = 4 + 0.13 * len(names)
    figure = Figure((side, side), layout="constrained")
    axes = figure.subplots()
    # The root makes a few mistakes visible beside a full diagonal.
    axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1)
    shown = list(map(_short, names))
    axes.set_xticks(range(len(names)), shown, rotation=90, fontsize=7, parse_math=False)
    axes.set_yticks(range(len(names)), shown, fontsize=7, parse_math=False)
    axes.set(xlabel="Predicted", ylabel="Label", title="Confusion")
    return figure


def precision_recall(answers: Sequence[Answer]) -> Figure:
    """A curve for each class. The worst few are named."""
    axes = (figure := Figure((10, 4), layout="constrained")).subplots()
    precisions, lines = intervals.average_precisions(answers), []
    worst = sorted(precisions, key=precisions.__getitem__)[:_CURVES_NAMED]
    for name in (*sorted(precisions.keys() - worst), *worst):
        truth = [name in classes_in(answer.label) for answer in answers]
        precision, recall, _ = precision_recall_curve(truth, [a.probabilities.get(name, 0) for a in answers])
        colour = f"C{worst.index(name)}" if name in worst else "lightgrey"
        lines += axes.step(recall, precision, where="post", color=colour)
    names = [f"{_short(name)} ({precisions[name]:.0%})" for name in worst]
    legend = figure.legend(lines[-len(worst) :], names, loc="outside right center", frameon=False, fontsize="small")
    for text in legend.get_texts():
        text.set_parse_math(False)
    axes.set(xlabel="Recall", ylabel="Precision", title="Precision against recall", ylim=(0, 1.02))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter(PercentFormatter(1))
    return figure


def _short(name: str) -> str:
    return name if len(name) <= _LONGEST_NAME else f"{name[: _LONGEST_NAME - 1]}…"
