"""Hold an exported model to the answers of the version that it was made from."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from sightmill.core import Failure
from sightmill.inference.classifier import OneLabel, Scores

# In any probability, and in familiarity. It allows for rounding, which can also change a label this near a tie.
TOLERANCE = 0.005
# For a quantised model: the share of the labels that may change, and the mean difference.
_MOST_CHANGED, _MOST_MEAN_DIFFERENCE = 0.03, 0.03
# Among a few images, this many changed labels do not show that the share is over the limit.
_BY_CHANCE = 2


class Disagreement(Failure):
    pass


@dataclass(frozen=True)
class Agreement:
    images: int
    same_labels: int
    largest_difference: float

    def __str__(self) -> str:
        return (
            f"the same label for {self.same_labels:,} of {self.images:,} images, "
            f"and no probability more than {self.largest_difference:.2g} apart"
        )


def require(rule: OneLabel, expected: Sequence[Scores], found: Sequence[Scores], int8: bool) -> Agreement:
    """From what the original and the export make of the same images."""
    pairs = list(zip(expected, found, strict=True))
    differences = np.array([np.abs(before.probabilities - after.probabilities).max() for before, after in pairs])
    shifts = np.array([abs((before.familiarity or 0) - (after.familiarity or 0)) for before, after in pairs])
    changed = np.array([rule.answer(old.probabilities)[0] != rule.answer(new.probabilities)[0] for old, new in pairs])
    result = Agreement(len(pairs), int((~changed).sum()), float(differences.max()))
    if int8:
        agrees = (changed & (differences > TOLERANCE)).sum() <= max(_MOST_CHANGED * len(pairs), _BY_CHANCE)
        agrees &= max(differences.mean(), shifts.mean()) <= _MOST_MEAN_DIFFERENCE
    else:
        agrees = max(differences.max(), shifts.max()) <= TOLERANCE
    if not agrees:
        instead = "it without --int8" if int8 else "another format"
        raise Disagreement(
            f"The converted model disagrees with the original, so nothing was written. It gives {result}"
            f"{f', and familiarity up to {shifts.max():.2g} apart' if shifts.max() > TOLERANCE else ''}. Try {instead}."
        )
    return result
