"""From cross-validation's answers: the score with its interval, and what more images would bring."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from statistics import fmean

import numpy as np

from sightmill.artifacts import Answer, CrossValidation, count_classes
from sightmill.core.params.schema import Metric
from sightmill.evaluation import intervals

_CLASSES_NAMED = 3


def summarise(found: Mapping[str, np.ndarray], folds: int, classes: Sequence[str], metric: Metric) -> CrossValidation:
    """`found` is the file `VALIDATION`."""
    answers = _answers(found["logits"], found["labels"], classes)
    score = intervals.score(answers, metric)
    related = [replace(answer, unit=str(unit)) for answer, unit in zip(answers, found["units"], strict=True)]
    by_share = [_answers(logits, found["labels"], classes) for logits in found["by_share"].transpose(1, 0, 2)]
    curve = [(round(n), intervals.score(a, metric)) for n, a in zip(found["learned"].tolist(), by_share, strict=True)]
    images = round(found["learned"][-1] * folds / (folds - 1))
    bounds = intervals.bounds(related, metric)
    expected = [(count, foretold(curve, count)) for count in (images, 2 * images)]
    return CrossValidation(folds, len(answers), score, bounds, curve, expected, _neediest(by_share))


def foretold(curve: Sequence[tuple[int, float]], images: int) -> float:
    """Mistakes fall as a power of the number of images: at best in proportion, and at worst not at all."""
    sizes, scores = np.array(curve).T
    if len(set(sizes)) < 2 or not sizes.min():
        return float(scores[-1])
    slope = np.polyfit(np.log(sizes), np.log(1 - scores + 0.5 / sizes[-1]), 1)[0]
    return float(1 - (1 - scores[-1]) * math.pow(images / sizes[-1], np.clip(slope, -1, 0)))


def _neediest(by_share: Sequence[Sequence[Answer]]) -> list[tuple[str, int, float]]:
    """The worst of the classes that are below the average recall, are missed more than once, and gained from images."""
    first, last = (intervals.by_label(answers) for answers in (by_share[0], by_share[-1]))
    missed = [{name: sum(not a.right for a in own) for name, own in classes.items()} for classes in (first, last)]
    sizes = count_classes(answer.label for answer in by_share[-1])
    found = [(name, sizes[name], 1 - n / sizes[name]) for name, n in missed[1].items() if 1 < n < missed[0][name]]
    usual = fmean(1 - missed[1][name] / size for name, size in sizes.items())
    return sorted((row for row in found if row[2] < usual), key=lambda row: row[2])[:_CLASSES_NAMED]


def _answers(logits: np.ndarray, labels: np.ndarray, classes: Sequence[str]) -> list[Answer]:
    return [Answer("", "", classes[a], classes[b], 0) for a, b in zip(labels, logits.argmax(1), strict=True)]
