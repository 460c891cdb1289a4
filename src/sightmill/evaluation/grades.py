"""Scores for labels that are grades, where a mistake is as bad as it is far. The order is data.label_order."""

import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np

from sightmill.artifacts import Answer
from sightmill.evaluation.intervals import Accuracy

SCORES = ("mean_grade_error", "within_one_grade", "quadratic_kappa")


def scores(answers: Sequence[Answer], order: Sequence[str]) -> dict[str, float]:
    """Kappa has no value if all the labels and answers are one grade."""
    if not order:
        return {}
    labels, given = np.array([answer.grades(order) for answer in answers]).T
    distances = np.abs(labels - given)
    found = {"mean_grade_error": float(distances.mean()), "within_one_grade": float((distances <= 1).mean())}
    # The mean squared distance that the same answers would have if they were dealt to the images at random.
    by_chance = labels.var() + given.var() + (labels.mean() - given.mean()) ** 2
    return found | ({"quadratic_kappa": float(1 - np.square(distances).mean() / by_chance)} if by_chance else {})


@dataclass(frozen=True)
class Nearness(Accuracy):
    """The mean grade error, negated so that higher is better. One grade off costs what a mistake costs accuracy."""

    order: Sequence[str]

    def credit(self, answer: Answer) -> float:
        return -answer.distance(self.order)

    def best_guess(self, answers: Sequence[Answer]) -> list[Answer]:
        """The answers of the best model that always gives one grade."""
        return max(([replace(answer, predicted=grade) for answer in answers] for grade in self.order), key=self.score)


@dataclass(frozen=True)
class WithinOne(Nearness):
    def credit(self, answer: Answer) -> float:
        return answer.distance(self.order) <= 1


def likely_order(classes: Collection[str]) -> list[int]:
    """If the names are three or more small whole numbers, all from the lowest to the highest."""
    if len(classes) < 3 or not all(re.fullmatch(r"[0-9]|10", name) for name in classes):
        return []
    return list(range(min(map(int, classes)), max(map(int, classes)) + 1))
