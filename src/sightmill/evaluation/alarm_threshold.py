"""For a model of good images alone: the score from which an image is an anomaly."""

import math

import numpy as np
from scipy import stats

from sightmill.artifacts import Alarm

# Of the scores' logarithms. A few images may happen to be alike.
_LEAST_DEVIATION = 0.05


def fit(scores: np.ndarray, units: np.ndarray, false_alarms: float) -> Alarm:
    """From good images that were each scored as new. Relatives have the same unit, and count as one together.

    A new image scores above the kth highest of n others with probability k/(n+1). Where even the highest is too low
    for that, the scores are taken to be log-normal.
    """
    _, members, sizes = np.unique(units, return_inverse=True, return_counts=True)
    count, order, logarithms = len(sizes), np.argsort(-scores), np.log(scores)
    deviation = max(_LEAST_DEVIATION, float(logarithms.std(ddof=len(scores) > 1)))
    if count >= images_needed(false_alarms):
        above = np.cumsum(1 / sizes[members][order])
        least = scores[order][above <= false_alarms * (count + 1) + 1e-9][-1]
    else:
        reach = stats.t.isf(false_alarms, max(2, count - 1)) * deviation * math.sqrt(1 + 1 / count)
        least = max(scores.max(), math.exp(logarithms.mean() + reach))
    return Alarm(float(least), round(deviation / 2, 4), false_alarms, count)


def images_needed(false_alarms: float) -> int:
    return math.ceil(1 / false_alarms - 1 - 1e-9)


def describe(alarm: Alarm) -> str:
    asked, needed = f"{100 * alarm.false_alarms:g}% false alarms", images_needed(alarm.false_alarms)
    images = f"{alarm.images:,} independent good image{'s' * (alarm.images > 1)}"
    if alarm.images >= needed:
        return f"The threshold is set for {asked}, on {images}, each scored without its own patches."
    return f"The threshold is only an estimate for {asked}, from {images}. It takes {needed:,} to promise that rate."
