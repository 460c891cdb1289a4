"""Order unlabelled images by how much a label would tell."""

from collections.abc import Iterator, Mapping
from itertools import chain, zip_longest

import numpy as np

from sightmill.artifacts import Card
from sightmill.inference.classifier import Scores, is_familiar, ranked

# With a greater lead over the runner-up, an answer is not called unsure.
_SURE_LEAD = 0.6


def order(scores: Mapping[str, Scores], card: Card) -> Iterator[str]:
    """The unsure, by the smallest lead over the runner-up, take turns with the unfamiliar, the strangest first."""
    unsure = sorted(scores, key=lambda digest: (_lead(scores[digest]), digest))
    strange = [digest for digest in unsure if is_familiar(scores[digest].familiarity, card.familiar_from) is False]
    strange.sort(key=lambda digest: scores[digest].familiarity or 0)
    return filter(None, dict.fromkeys(chain.from_iterable(zip_longest(unsure, strange))))


def reason(scores: Scores, card: Card) -> str:
    second, low = ranked(scores.probabilities, card.classes, card.thresholds)[1]
    reasons = [
        *["unfamiliar"] * (is_familiar(scores.familiarity, card.familiar_from) is False),
        *[f"unsure, could be {second} ({low:.0%})"] * (_lead(scores) < _SURE_LEAD),
    ]
    return " and ".join(reasons) or "the least sure of the rest"


def _lead(scores: Scores) -> float:
    second, first = np.partition(scores.probabilities, -2)[-2:]
    return float(first - second)
