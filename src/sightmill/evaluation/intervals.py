"""Scores with their uncertainty, on any metric. Balanced accuracy is a mean over classes, and so are its intervals.

Relatives, such as several shots of one object, are taken to be right or wrong together.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean

import numpy as np

from sightmill.artifacts import Answer, classes_in, count_classes
from sightmill.core.params.schema import Metric

_DRAWS = 20_000
_WEIGHINGS = 500


@dataclass(frozen=True)
class Accuracy:
    balanced: bool
    guess = "always guessing the commonest class"
    sees_thresholds = True

    def credit(self, answer: Answer) -> float:
        return answer.right

    def score(self, answers: Sequence[Answer]) -> float:
        return fmean(fmean(map(self.credit, group)) for group in self._groups(answers))

    def bounds(self, answers: Sequence[Answer], tail: float) -> tuple[float, float]:
        """Clopper-Pearson bounds, by seeded sampling so that they extend to a mean over classes."""
        generator, low, high = np.random.default_rng(0), np.zeros(_DRAWS), np.zeros(_DRAWS)
        groups = self._groups(answers)
        for group in groups:
            # Kish's effective number of images, as a share of them.
            worth = len(group) / np.square(np.bincount(_units(group))).sum()
            right, wrong = (worth * sum(answer.right == outcome for answer in group) for outcome in (True, False))
            low += generator.beta(right, wrong + 1, _DRAWS) if right else 0
            high += generator.beta(right + 1, wrong, _DRAWS) if wrong else 1
        return float(np.quantile(low, tail)) / len(groups), float(np.quantile(high, 1 - tail)) / len(groups)

    def reach(self, old: Sequence[Answer], new: Sequence[Answer], tail: float) -> float:
        """Only the images on which the two disagree tell them apart.

        Half an image is added to each of the four outcomes (Agresti and Min, 2005), so that agreement on a few images
        is not taken for certainty.
        """
        variances = []
        for before, after in zip(self._groups(old), self._groups(new), strict=True):
            changes = [self.credit(b) - self.credit(a) for a, b in zip(before, after, strict=True)]
            mean = sum(changes) / (images := len(changes) + 2)
            by_unit = np.bincount(_units(after), np.subtract(changes, mean))
            variances.append((np.square(by_unit).sum() + 1 + 2 * mean**2) / images**2)
        return NormalDist().inv_cdf(1 - tail) * math.sqrt(sum(variances)) / len(variances)

    def guessing(self, answers: Sequence[Answer]) -> float:
        counts = Counter(answer.label for answer in answers)
        return 1 / len(counts) if self.balanced else max(counts.values()) / len(answers)

    def _groups(self, answers: Sequence[Answer]) -> list[Sequence[Answer]]:
        """What it weighs equally."""
        return list(by_label(answers).values()) if self.balanced else [answers]


class MeanAveragePrecision:
    """Over the classes that at least one image has.

    Average precision is no mean over images, so its intervals come from weighing the images at random (the Bayesian
    bootstrap), which unlike resampling never leaves a rare class without an image.
    """

    guess = "guessing at random"
    sees_thresholds = False

    def score(self, answers: Sequence[Answer]) -> float:
        return fmean(average_precisions(answers).values())

    def bounds(self, answers: Sequence[Answer], tail: float) -> tuple[float, float]:
        """As in Clopper and Pearson's, each allows for one more image that goes against it."""
        weights, extra = _weights(answers)
        scores, total = _mean_precision(answers, weights), weights.sum(1)
        low, high = ((scores * total + outcome * extra) / (total + extra) for outcome in (0, 1))
        score = self.score(answers)
        return min(score, float(np.quantile(low, tail))), max(score, float(np.quantile(high, 1 - tail)))

    def reach(self, old: Sequence[Answer], new: Sequence[Answer], tail: float) -> float:
        """One image's worth is added, so that agreement on a few images is not taken for certainty."""
        weights, _ = _weights(new)
        variance = np.var(_mean_precision(new, weights) - _mean_precision(old, weights)) + 1 / len(old) ** 2
        return NormalDist().inv_cdf(1 - tail) * math.sqrt(variance)

    def guessing(self, answers: Sequence[Answer]) -> float:
        """What a random order scores on average. With few images, that is well above each class's share of them."""
        images, sizes = len(answers), count_classes(answer.label for answer in answers).values()
        harmonic = float(np.sum(1 / np.arange(1, images + 1)))
        return (harmonic + (fmean(sizes) - 1) / max(1, images - 1) * (images - harmonic)) / images


MEASURES: dict[Metric, Accuracy | MeanAveragePrecision] = {
    "accuracy": Accuracy(balanced=False),
    "balanced_accuracy": Accuracy(balanced=True),
    "mean_average_precision": MeanAveragePrecision(),
}


def by_label(answers: Sequence[Answer]) -> dict[str, list[Answer]]:
    """The accuracy of each class's list is its recall."""
    classes = defaultdict(list)
    for answer in answers:
        for name in classes_in(answer.label):
            classes[name].append(answer.about(name))
    return dict(sorted(classes.items()))


def score(answers: Sequence[Answer], metric: Metric) -> float:
    return MEASURES[metric].score(answers)


def bounds(answers: Sequence[Answer], metric: Metric, tail: float = 0.025) -> tuple[float, float]:
    return MEASURES[metric].bounds(answers, tail)


def paired_bounds(
    old: Sequence[Answer], new: Sequence[Answer], metric: Metric, tail: float = 0.025
) -> tuple[float, float]:
    """For the new score less the old, on the same images in the same order."""
    low, high = difference(old, new, MEASURES[metric], tail)
    return max(-1.0, low), min(1.0, high)


def difference(
    old: Sequence[Answer], new: Sequence[Answer], measure: Accuracy | MeanAveragePrecision, tail: float = 0.025
) -> tuple[float, float]:
    """As `paired_bounds`, for a measure with any range."""
    change, reach = measure.score(new) - measure.score(old), measure.reach(old, new, tail)
    return change - reach, change + reach


def average_precisions(answers: Sequence[Answer]) -> dict[str, float]:
    weights = np.ones([1, len(answers)])
    return {
        name: float(_average_precision(answers, name, weights)[0]) for name in count_classes(a.label for a in answers)
    }


def _units(answers: Sequence[Answer]) -> np.ndarray:
    """A number for each answer, from 0, which relatives share."""
    numbers: dict[str | int, int] = {}
    return np.array([numbers.setdefault(answer.unit or row, len(numbers)) for row, answer in enumerate(answers)])


def _weights(answers: Sequence[Answer]) -> tuple[np.ndarray, np.ndarray]:
    """For each draw, those of the images and that of one more unit."""
    generator, units = np.random.default_rng(0), _units(answers)
    weights = generator.standard_exponential([_WEIGHINGS, count := units.max() + 1], np.float32)[:, units] + 1e-9
    return weights, generator.exponential(len(units) / count, _WEIGHINGS)


def _mean_precision(answers: Sequence[Answer], weights: np.ndarray) -> np.ndarray:
    return np.mean([_average_precision(answers, name, weights) for name in count_classes(a.label for a in answers)], 0)


def _average_precision(answers: Sequence[Answer], name: str, weights: np.ndarray) -> np.ndarray:
    """For each row of weights: the precision at each image of the class, on average. Tied images pass together."""
    scores = -np.array([answer.probabilities.get(name, 0) for answer in answers])
    order = np.argsort(scores, kind="stable")
    own = order[[name in classes_in(answers[number].label) for number in order]]
    found, passed = (
        weights[:, ranked].cumsum(1)[:, np.searchsorted(scores[ranked], scores[own], "right") - 1]
        for ranked in (own, order)
    )
    return np.average(found / passed, 1, weights[:, own])
