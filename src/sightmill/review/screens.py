"""Which images to label next, a screenful at a time, and how well the labels so far do. It needs no trained version."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from typing import Literal

import numpy as np
from scipy.special import betaincinv

from sightmill.artifacts import Label, Task
from sightmill.review.head import Guess, Head

Kind = Literal["group", "alike", "unsure", "random"]
# The head learns from the latest so many labels.
MOST_LEARNED = 2000
# Of a group: its most images, and their least cosine with the typical one. It is new while the labelled images are
# under this share as near to them as that one is.
_GROUP, _ALIKE, _NEW = 12, 0.3, 0.35
# Random images are due from so many labels on, as one for every three others, until there are enough.
_BEFORE_RANDOM, _FOR_EACH_RANDOM, _ENOUGH_RANDOM, _RANDOM_AT_ONCE = 48, 3, 150, 12
# Labels have stopped helping when the last quarter of them changed under this share of the answers.
# A few labels may leave the answers alone by chance.
_SETTLED, _BEFORE_SETTLED = 0.02, 120


@dataclass(frozen=True)
class Screen:
    kind: Kind
    digests: list[str]
    # For each, if there are suggestions.
    guesses: Sequence[Guess] = ()


@dataclass(frozen=True)
class Estimate:
    """The quick head's accuracy on the images that were drawn at random, with its 95% interval."""

    images: int
    accuracy: float
    low: float
    high: float


@dataclass(frozen=True)
class Labelling:
    """Where it stands. Every digest has a vector."""

    vectors: Mapping[str, np.ndarray]
    # The oldest first.
    learned: Mapping[str, Label]
    drawn: Mapping[str, Label]
    # Both in a random order. Nothing but chance may choose among the second.
    waiting: Sequence[str]
    to_draw: Sequence[str]
    task: Task = Task.ONE_LABEL
    # How many of those that wait are considered. A few keep a step quick.
    considered: int = 800

    def screen(self, turn: int, count: int) -> Screen | None:
        """`turn` counts the screens before it. None if no image is left."""
        enough = min(len(self.learned) / _FOR_EACH_RANDOM, _ENOUGH_RANDOM) * (len(self.learned) >= _BEFORE_RANDOM)
        if self.to_draw and (len(self.drawn) < enough or not self.waiting):
            return Screen("random", list(self.to_draw[: min(count, _RANDOM_AT_ONCE) if self.waiting else count]))
        if not self.waiting:
            return None
        if self._new_group:
            return Screen("group", [self.waiting[row] for row in self._new_group[:count]])
        guesses = self._guesses
        if turn % 2:
            kind: Kind = "unsure"
            rows = sorted(islice(self._varied(), count), key=lambda row: guesses[row].label)
        else:
            # Whole classes in a random order, each as likely to come first as it is common.
            places = {label: place for place, label in enumerate(dict.fromkeys(guess.label for guess in guesses))}
            kind, rows = "alike", sorted(range(len(guesses)), key=lambda row: places[guesses[row].label])[:count]
        return Screen(kind, [self.waiting[row] for row in rows], [guesses[row] for row in rows])

    def most_useful(self) -> Iterator[tuple[str, Guess | None]]:
        """One image for each group that has no label yet, or that the head is unsure of."""
        rows = self._varied() if self.waiting else ()
        return ((self.waiting[row], self._guesses[row] if self._head else None) for row in rows)

    def estimate(self) -> Estimate | None:
        if not self._head or not self.drawn:
            return None
        guesses, count = self._head.guess(self._stacked(list(self.drawn))), len(self.drawn)
        right = sum(guess.label == label for guess, label in zip(guesses, self.drawn.values(), strict=True))
        # Clopper and Pearson's.
        low = betaincinv(right, count - right + 1, 0.025) if right else 0
        high = betaincinv(right + 1, count - right, 0.975) if right < count else 1
        return Estimate(count, right / count, float(low), float(high))

    def is_settled(self) -> bool | None:
        """Whether more labels have stopped changing the answers. Those of unlabelled images tell it more steadily."""
        if self._new_group or len(self.learned) < _BEFORE_SETTLED:
            return False if self._head else None
        earlier = self._fitted(self._latest[: len(self._latest) * 3 // 4])
        if not self._head or not earlier or not (others := [*self.to_draw[: self.considered], *self.drawn]):
            return None
        before, now = (head.guess(self._stacked(others)) for head in (earlier, self._head))
        return sum(a.label != b.label for a, b in zip(before, now, strict=True)) < _SETTLED * len(others)

    def _varied(self) -> Iterator[int]:
        """Each is the most typical of the images that nothing labelled or chosen is near, the unsure counting most.

        That is greedy facility location, which like TypiClust (Hacohen et al., 2022) goes to the dense places first.
        """
        weights = np.exp([-4 * guess.lead for guess in self._guesses]) if self._head else np.ones(len(self._covered))
        covered, is_free = self._covered, np.ones(len(weights), bool)
        gains = self._gains(covered) @ weights
        while is_free.any():
            is_free[row := int(np.where(is_free, gains, -1).argmax())] = False
            yield row
            nearer, now = self._cosines[row] > covered, np.maximum(covered, self._cosines[row])
            gains -= (self._cosines[:, nearer].clip(covered[nearer], now[nearer]) - covered[nearer]) @ weights[nearer]
            covered = now

    def _gains(self, covered: np.ndarray) -> np.ndarray:
        """How much nearer each image is to each other than the labelled images are."""
        return np.maximum(self._cosines - covered, 0)

    def _stacked(self, digests: Sequence[str]) -> np.ndarray:
        return np.array([self.vectors[digest] for digest in digests])

    def _fitted(self, digests: Sequence[str]) -> Head | None:
        labels = [self.learned[digest] for digest in digests]
        return Head(self._stacked(digests), labels, self.task) if len(set(labels)) > 1 else None

    @cached_property
    def _new_group(self) -> list[int]:
        """The most typical image that nothing labelled is near, and its nearest. Empty once there is none."""
        if not self.waiting:
            return []
        cosines = self._cosines[typical := int(self._gains(self._covered).sum(1).argmax())]
        group = [row for row in np.argsort(-cosines)[:_GROUP] if cosines[row] > max(_ALIKE, self._covered[row])]
        is_new = bool(group) and self._covered[group].mean() < _NEW * cosines[group].mean()
        return (group or [typical]) if is_new or not self._head else []

    @cached_property
    def _latest(self) -> list[str]:
        return list(self.learned)[-MOST_LEARNED:]

    @cached_property
    def _head(self) -> Head | None:
        return self._fitted(self._latest)

    @cached_property
    def _candidates(self) -> np.ndarray:
        return self._stacked(self.waiting[: self.considered])

    @cached_property
    def _guesses(self) -> list[Guess]:
        return self._head.guess(self._candidates) if self._head else []

    @cached_property
    def _cosines(self) -> np.ndarray:
        return self._candidates @ self._candidates.T

    @cached_property
    def _covered(self) -> np.ndarray:
        """Each candidate's cosine with the nearest labelled image."""
        known = self._stacked(self._latest).reshape(-1, self._candidates.shape[1])
        return (self._candidates @ known.T).max(1, initial=0)
