"""Fit the rule for whether an image is like the training images.

Its familiarity is the cosine to the nearest of them, which tells other subjects apart. A new class of the same kind
can be as near, but the model then hesitates, so the cosine is scaled down for an answer that is unusually unsure.
The shares below were chosen by withholding classes from training photos.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from sightmill.artifacts.reference import Sample

# Of the images at hand, those that each half of the rule flags. Later images are less alike, and several times
# as many of them are flagged.
_BY_COSINE, _BY_BOTH = 0.005, 0.01
# With this many validation images, the least sure of them says little, and `sure` is halved.
_FEW = 30


@dataclass(frozen=True)
class Rule:
    # The least familiarity of a familiar image.
    least: float
    # For an answer that is less sure than this, the cosine is scaled down in proportion.
    sure: float


def fit(training: Sample, validation: Sample, confidences: Mapping[str, float]) -> Rule:
    """`confidences` are for the validation images, by content hash, from before any refit on them."""
    known = training.directions
    among = known @ known.T
    np.fill_diagonal(among, -1)
    unseen = (validation.directions @ known.T).max(1)
    # Training images are many, which steadies it; but a fine-tuned network draws them closer than any others.
    least = max(0.01, min(float(np.quantile(cosines, _BY_COSINE)) for cosines in (among.max(1), unseen)))
    both = float(np.quantile(unseen * [confidences[digest] for digest in validation.digests], _BY_BOTH))
    sure = min(1, both / least) * len(unseen) / (len(unseen) + _FEW)
    return Rule(float(np.float32(least)), max(0.01, sure))
