"""Scores with their uncertainty. Balanced accuracy is a mean over classes, and so are its intervals."""

import math
from collections import defaultdict
from collections.abc import Sequence
from statistics import NormalDist, fmean

import numpy as np

from sightmill.artifacts import Answer
from sightmill.core.params.schema import Metric

_DRAWS = 20_000


def score(answers: Sequence[Answer], metric: Metric) -> float:
    return fmean(fmean(answer.right for answer in group) for group in _groups(answers, metric))


def bounds(answers: Sequence[Answer], metric: Metric, tail: float = 0.025) -> tuple[float, float]:
    """Clopper-Pearson bounds, by seeded sampling so that they extend to a mean over classes."""
    generator, low, high = np.random.default_rng(0), np.zeros(_DRAWS), np.zeros(_DRAWS)
    groups = _groups(answers, metric)
    for group in groups:
        right = sum(answer.right for answer in group)
        wrong = len(group) - right
        low += generator.beta(right, wrong + 1, _DRAWS) if right else 0
        high += generator.beta(right + 1, wrong, _DRAWS) if wrong else 1
    return float(np.quantile(low, tail)) / len(groups), float(np.quantile(high, 1 - tail)) / len(groups)


def paired_bounds(
    old: Sequence[Answer], new: Sequence[Answer], metric: Metric, tail: float = 0.025
) -> tuple[float, float]:
    """For the new score less the old, on the same images in the same order.

    Only the images on which the two disagree tell them apart. Half an image is added to each of the
    four outcomes (Agresti and Min, 2005), so that agreement on a few images is not taken for certainty.
    """
    variances = []
    for before, after in zip(_groups(old, metric), _groups(new, metric), strict=True):
        changes = [b.right - a.right for a, b in zip(before, after, strict=True)]
        fixed, broken, images = changes.count(1) + 0.5, changes.count(-1) + 0.5, len(changes) + 2
        variances.append((fixed + broken - (fixed - broken) ** 2 / images) / images**2)
    reach = NormalDist().inv_cdf(1 - tail) * math.sqrt(sum(variances)) / len(variances)
    difference = score(new, metric) - score(old, metric)
    return max(-1.0, difference - reach), min(1.0, difference + reach)


def by_label(answers: Sequence[Answer]) -> dict[str, list[Answer]]:
    classes = defaultdict(list)
    for answer in answers:
        classes[answer.label].append(answer)
    return dict(sorted(classes.items()))


def _groups(answers: Sequence[Answer], metric: Metric) -> list[Sequence[Answer]]:
    """What the metric weighs equally."""
    return list(by_label(answers).values()) if metric == "balanced_accuracy" else [answers]
