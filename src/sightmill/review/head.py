"""A classifier that is quick enough to fit again after every step: ridge regression on one vector an image."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from sightmill.artifacts import Label, Task, classes_in, count_classes

_DIMENSIONS, _RIDGE = 256, 0.5
# A constant column of this size learns how common each class is.
_CONSTANT = 0.3


class Space:
    """Vectors standardised, cut down to the directions in which these images vary most, and of length 1."""

    def __init__(self, sample: np.ndarray) -> None:
        self._mean, deviation = sample.mean(0), sample.std(0) + 1e-3
        scaled = (sample - self._mean) / deviation
        self._axes = np.linalg.eigh(scaled.T @ scaled)[1][:, -_DIMENSIONS:] / deviation[:, None]

    def __call__(self, vectors: np.ndarray) -> np.ndarray:
        rows = (vectors - self._mean) @ self._axes
        return rows / (np.linalg.norm(rows, axis=1, keepdims=True) + 1e-9)


class Guess(NamedTuple):
    label: Label
    # The next likeliest, and by how much it trails.
    other: Label
    lead: float


class Head:
    """It needs two different labels."""

    def __init__(self, vectors: np.ndarray, labels: Sequence[Label], task: Task) -> None:
        self._classes, self._task = list(count_classes(labels)), task
        columns, targets = (
            {name: n for n, name in enumerate(self._classes)},
            np.zeros([len(labels), len(self._classes)]),
        )
        for row, label in zip(targets, labels, strict=True):
            row[[columns[name] for name in classes_in(label)]] = 1
        # Labels come a group at a time, so their numbers say only a little of the classes' sizes.
        counts, rows = Counter(labels), np.pad(vectors, [(0, 0), (0, 1)], constant_values=_CONSTANT)
        weighted = rows.T * np.array([len(labels) / len(counts) / counts[label] for label in labels], np.float32) ** 0.5
        self._weights = np.linalg.solve(weighted @ rows + _RIDGE * np.eye(rows.shape[1]), weighted @ targets)

    def guess(self, vectors: np.ndarray) -> list[Guess]:
        scores, names = vectors @ self._weights[:-1] + _CONSTANT * self._weights[-1], self._classes
        if self._task is not Task.SEVERAL_LABELS:
            pairs = zip(
                np.argsort(-scores, 1)[:, :2].tolist(), np.diff(np.sort(scores, 1)[:, -2:]).tolist(), strict=True
            )
            return [Guess(names[first], names[second], lead) for (first, second), [lead] in pairs]
        guesses = []
        for row, leads in zip(scores > 0.5, 2 * np.abs(scores - 0.5), strict=True):
            given = {names[column] for column in np.flatnonzero(row)}
            guesses.append(Guess(tuple(sorted(given)), tuple(sorted(given ^ {names[leads.argmin()]})), leads.min()))
        return guesses
