"""Hold an exported model to the answers of the version that it was made from."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import median

import numpy as np

from sightmill.core import Failure, progress
from sightmill.inference.classifier import Classifier

# In any probability, and in familiarity. It allows for rounding, which can also change a label this near a tie.
TOLERANCE = 0.005
# For a quantised model: the share of the labels that may change, and the mean difference.
_MOST_CHANGED, _MOST_MEAN_DIFFERENCE = 0.03, 0.03
_BATCH = 16


@dataclass(frozen=True)
class Agreement:
    images: int
    same_labels: int
    largest_difference: float
    # The median for one image, without decoding it.
    seconds: float

    def __str__(self) -> str:
        return (
            f"the same label for {self.same_labels:,} of {self.images:,} images, "
            f"and no probability more than {self.largest_difference:.2g} apart"
        )


def require(original: Classifier, exported: Classifier, pngs: Sequence[bytes], int8: bool) -> Agreement:
    """`pngs` are normalised images."""
    expected = [row for n in range(0, len(pngs), _BATCH) for row in original.score(list(pngs[n : n + _BATCH]))]
    found, times = [], []
    for png in progress.track(pngs, "Checking", len(pngs)):
        started = time.perf_counter()
        found.append(exported.score([png])[0])
        times.append(time.perf_counter() - started)
    pairs = list(zip(expected, found, strict=True))
    differences = np.array([np.abs(before.probabilities - after.probabilities).max() for before, after in pairs])
    shifts = np.array([abs((before.familiarity or 0) - (after.familiarity or 0)) for before, after in pairs])
    changed = np.array(
        [original.rule.answer(old.probabilities)[0] != exported.rule.answer(new.probabilities)[0] for old, new in pairs]
    )
    result = Agreement(len(pngs), int((~changed).sum()), float(differences.max()), median(times))
    if int8:
        agrees = (changed & (differences > TOLERANCE)).mean() <= _MOST_CHANGED
        agrees &= max(differences.mean(), shifts.mean()) <= _MOST_MEAN_DIFFERENCE
    else:
        agrees = max(differences.max(), shifts.max()) <= TOLERANCE
    if not agrees:
        instead = "it without --int8" if int8 else "another format"
        raise Failure(
            f"The converted model disagrees with the original, so nothing was written. It gives {result}"
            f"{f', and familiarity up to {shifts.max():.2g} apart' if shifts.max() > TOLERANCE else ''}. Try {instead}."
        )
    return result
