"""Fit the rule for whether an image is like the training images.

The cosine to the nearest embedding tells other subjects apart. A new class of the same kind can be as near, but it is
then further from every class's centre, and no class stands out as much. That pair was chosen by withholding classes
from training photos, and whole scenes of the other classes. Without the second, a measure that only remembers scenes
wins. Networks are built to ignore exposure, so it is checked on the pixels.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
from scipy import stats

from sightmill.artifacts import Label
from sightmill.artifacts.reference import Centres, Directions, Reference, Sample, lead

# Of the images at hand, those that the cosine flags, and those that the fit to the classes does. Photos from other
# occasions are less alike, and several times as many of them are flagged.
_BY_COSINE, _BY_FIT = 0.005, 0.01
# An image may be this share as bright, and as rich in contrast, as the dullest training images.
_DULLER = 0.5
_DIMENSIONS, _SHRINKAGE = 768, 0.3
# Of a cosine and of a lead. Among a few images that are all alike, rounding would otherwise decide.
_LEAST_DEVIATIONS = (0.05, 0.25)


@dataclass(frozen=True)
class Unseen:
    """An image's answer from a model that did not learn from its fold."""

    logits: np.ndarray
    fold: int


def fit(sample: Sample, kept: np.ndarray, labels: Mapping[str, Label], unseen: Mapping[str, Unseen]) -> Reference:
    """`kept` says which of the sample the export carries. The mappings are by content hash."""
    known, folds = sample.only(kept), np.array([unseen[d].fold if d in unseen else -1 for d in sample.digests])
    embeddings, centres = Directions(known.embeddings), _centres(known, labels)
    cosines, measures = [], []
    for fold in np.unique(folds[folds >= 0]):
        new, rest = sample.only(folds == fold), sample.only(kept & (folds != fold))
        rest = rest if len(rest.digests) else known
        cosines.append(Directions(rest.embeddings).cosines(new.embeddings).max(1))
        others = centres if len(rest.digests) == len(known.digests) else _centres(rest, labels)
        nearest = others.cosines(new.embeddings).max(1)
        measures.append([nearest, lead(np.stack([unseen[digest].logits for digest in new.digests]))])
    np.fill_diagonal(among := embeddings.cosines(known.embeddings), -1)
    # Training images are many, which steadies it; but a fine-tuned network draws them closer than any others.
    least = max(0.01, min(np.quantile(each, _BY_COSINE) for each in (among.max(1), np.concatenate(cosines))))
    weights = 1 / np.maximum((measured := np.hstack(measures)).std(1), _LEAST_DEVIATIONS)
    brightness, contrast = (_DULLER * np.quantile(sample.exposures, _BY_COSINE, axis=0)).tolist()
    line = float(weights[0]), float(weights[1]), -_limit(weights @ measured)
    return Reference(
        known.digests.tolist(), embeddings, centres, float(np.float32(least)), (brightness, contrast), line
    )


def _limit(fits: np.ndarray) -> float:
    """A few images say little of how low the next may be, and Student's t then gives a lower limit than they do."""
    reach = stats.t.ppf(_BY_FIT, max(1, len(fits) - 1)) * max(1, fits.std()) * math.sqrt(1 + 1 / len(fits))
    return float(min(np.quantile(fits, _BY_FIT), fits.mean() + reach))


def _centres(known: Sample, labels: Mapping[str, Label]) -> Centres:
    """Whitened by the covariance within classes, in the directions in which the images vary most."""
    centred = known.embeddings - (mean := known.embeddings.mean(0))
    axes = np.linalg.eigh(centred.T @ centred)[1][:, -_DIMENSIONS:]
    rows, classes = centred @ axes, np.unique([str(labels[d]) for d in known.digests], return_inverse=True)[1]
    means = np.stack([centred[classes == number].mean(0) for number in range(classes.max() + 1)])
    within = rows - (means @ axes)[classes]
    variances, turn = np.linalg.eigh(within.T @ within)
    floor = _SHRINKAGE * max(variances.mean(), 0.01 * np.square(rows).sum(0).mean(), 1e-9)
    whitening = axes @ turn / np.sqrt(1 + variances.clip(0) / floor)
    projection = np.round(whitening * 127 / np.abs(whitening).max()).astype(np.int8)
    # One class has no direction from the mean, but for rounding.
    return Centres(mean, projection, Directions(means @ projection * (len(means) > 1)))
