"""Mean average precision and its uncertainty, over the classes that at least one image has.

Average precision is no mean over images, so its intervals come from weighing the images at random (the Bayesian
bootstrap), which unlike resampling never leaves a rare class without an image.
"""

import math
from collections.abc import Sequence
from statistics import NormalDist, fmean

import numpy as np

from sightmill.artifacts import Answer, classes_in, count_classes

_DRAWS = 500


class MeanAveragePrecision:
    guess = "guessing at random"
    sees_thresholds = False

    def score(self, answers: Sequence[Answer]) -> float:
        return fmean(by_class(answers).values())

    def bounds(self, answers: Sequence[Answer], tail: float) -> tuple[float, float]:
        """As in Clopper and Pearson's, each allows for one more image that goes against it."""
        weights, extra = _weights(len(answers))
        scores, total = _mean(answers, weights), weights.sum(1)
        low, high = ((scores * total + outcome * extra) / (total + extra) for outcome in (0, 1))
        score = self.score(answers)
        return min(score, float(np.quantile(low, tail))), max(score, float(np.quantile(high, 1 - tail)))

    def reach(self, old: Sequence[Answer], new: Sequence[Answer], tail: float) -> float:
        """One image's worth is added, so that agreement on a few images is not taken for certainty."""
        weights, _ = _weights(len(old))
        variance = np.var(_mean(new, weights) - _mean(old, weights)) + 1 / len(old) ** 2
        return NormalDist().inv_cdf(1 - tail) * math.sqrt(variance)

    def guessing(self, answers: Sequence[Answer]) -> float:
        """What a random order scores on average. With few images, that is well above each class's share of them."""
        images, sizes = len(answers), count_classes(answer.label for answer in answers).values()
        harmonic = float(np.sum(1 / np.arange(1, images + 1)))
        return (harmonic + (fmean(sizes) - 1) / max(1, images - 1) * (images - harmonic)) / images


def by_class(answers: Sequence[Answer]) -> dict[str, float]:
    weights = np.ones([1, len(answers)])
    return {name: float(_of_class(answers, name, weights)[0]) for name in count_classes(a.label for a in answers)}


def _weights(images: int) -> tuple[np.ndarray, np.ndarray]:
    """For each draw, those of the images and that of one more."""
    generator = np.random.default_rng(0)
    return generator.standard_exponential([_DRAWS, images], np.float32) + 1e-9, generator.exponential(size=_DRAWS)


def _mean(answers: Sequence[Answer], weights: np.ndarray) -> np.ndarray:
    return np.mean([_of_class(answers, name, weights) for name in count_classes(a.label for a in answers)], 0)


def _of_class(answers: Sequence[Answer], name: str, weights: np.ndarray) -> np.ndarray:
    """For each row of weights: the precision at each image of the class, on average. Tied images pass together."""
    scores = -np.array([answer.probabilities.get(name, 0) for answer in answers])
    order = np.argsort(scores, kind="stable")
    own = order[[name in classes_in(answers[number].label) for number in order]]
    found, passed = (
        weights[:, ranked].cumsum(1)[:, np.searchsorted(scores[ranked], scores[own], "right") - 1]
        for ranked in (own, order)
    )
    return np.average(found / passed, 1, weights[:, own])
