"""Fit, on the validation images, what makes probabilities mean what they say."""

import math

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax

_TEMPERATURES = (0.1, 10)
# Training's graph and the export round differently, and the image that sets a threshold must reach it in both.
_SLACK = 1e-3


def temperature(logits: np.ndarray, labels: np.ndarray) -> float:
    """The divisor of the logits under which the labels are likeliest. It never changes which class leads.

    A small validation split is often answered without a mistake, which would drive every confidence
    to 100%. So each label is taken as right with probability (n+1/2)/(n+1). That is Platt's scaling with
    Jeffreys' prior, since his own left the default for photos too unsure in cross-validation.
    """
    count, classes = logits.shape
    doubt = 0.5 / (count + 1)
    targets = np.full(logits.shape, doubt / (classes - 1))
    targets[np.arange(count), labels] = 1 - doubt

    def loss(exponent: float) -> float:
        return -(targets * log_softmax(logits.astype(np.float64) / math.exp(exponent), axis=1)).sum() / count

    return round(math.exp(minimize_scalar(loss, bounds=np.log(_TEMPERATURES), method="bounded").x), 4)


def threshold(logits: np.ndarray, labels: np.ndarray, index: int, recall: float) -> float:
    """The probability from which to answer one class, so as to catch `recall` of its future images.

    A new image falls below the kth lowest of n others with probability k/(n+1).
    """
    scores = np.sort(softmax(logits[labels == index].astype(np.float64), axis=1)[:, index])
    rank = max(1, math.floor((len(scores) + 1) * (1 - recall) + 1e-9))
    return float(np.float32(scores[min(rank, len(scores)) - 1] * (1 - _SLACK)))


def describe_threshold(name: str, least: float) -> str:
    if least > 0.5:
        return f"{name} reaches its target recall unaided: its threshold, {least:.3g}, changes no answer."
    return f"{name} is answered from a probability of {least:.3g}, even where another class is likelier."
