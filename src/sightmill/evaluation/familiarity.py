"""Decide how like the training images an image must be for it to count as familiar."""

import numpy as np

from sightmill.artifacts.reference import Sample

_FLAGGED = 0.02


def least(training: Sample, validation: Sample) -> float:
    among = training.directions @ training.directions.T
    np.fill_diagonal(among, -1)
    nearest = among.max(1), (validation.directions @ training.directions.T).max(1)
    return float(np.float32(min(np.quantile(values, _FLAGGED) for values in nearest)))
