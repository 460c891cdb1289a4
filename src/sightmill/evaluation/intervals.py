"""Scores with their uncertainty, on any metric."""

from collections.abc import Sequence

from sightmill.artifacts import Answer
from sightmill.core.params.schema import Metric
from sightmill.evaluation.accuracy import Accuracy
from sightmill.evaluation.average_precision import MeanAveragePrecision

MEASURES: dict[Metric, Accuracy | MeanAveragePrecision] = {
    "accuracy": Accuracy(balanced=False),
    "balanced_accuracy": Accuracy(balanced=True),
    "mean_average_precision": MeanAveragePrecision(),
}


def score(answers: Sequence[Answer], metric: Metric) -> float:
    return MEASURES[metric].score(answers)


def bounds(answers: Sequence[Answer], metric: Metric, tail: float = 0.025) -> tuple[float, float]:
    return MEASURES[metric].bounds(answers, tail)


def paired_bounds(
    old: Sequence[Answer], new: Sequence[Answer], metric: Metric, tail: float = 0.025
) -> tuple[float, float]:
    """For the new score less the old, on the same images in the same order."""
    difference, reach = score(new, metric) - score(old, metric), MEASURES[metric].reach(old, new, tail)
    return max(-1.0, difference - reach), min(1.0, difference + reach)
