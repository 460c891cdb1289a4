"""Fit, on the validation images, what makes probabilities mean what they say."""

import math

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax

_TEMPERATURES = (0.1, 10)
# Training's graph and the export round differently, and the image that sets a threshold must reach it in both.
_SLACK = 1e-3
# Standard deviations of a line's log slope and shift: of the shared one from no change, and of a class's from that.
_SHARED_LEEWAY, _OWN_LEEWAY = (1, 3), (0.15, 0.5)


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


def scaling(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """With several labels an image: for each class, the slope and the shift of its logit.

    A class may have two validation images, or none. So one line is fitted to all classes together, and each class
    departs from it only as far as its own images demand.
    """
    positives, negatives = labels.sum(), (1 - labels).sum()
    targets = np.where(labels > 0, (positives + 0.5) / (positives + 1), 0.5 / (negatives + 1))
    shared = _line(logits.ravel(), targets.ravel(), np.zeros(2), _SHARED_LEEWAY)
    lines = np.array([_line(*pair, shared, _OWN_LEEWAY) for pair in zip(logits.T, targets.T, strict=True)])
    return np.column_stack([np.exp(lines[:, 0]), lines[:, 1]]).round(4)


def _line(logits: np.ndarray, targets: np.ndarray, prior: np.ndarray, leeway: tuple[float, float]) -> np.ndarray:
    """The logarithm of the slope, so that the order of the images never changes, and the shift."""

    def loss(line: np.ndarray) -> float:
        scaled = math.exp(line[0]) * logits.astype(np.float64) + line[1]
        return (np.logaddexp(0, scaled) - targets * scaled).sum() + np.square((line - prior) / leeway).sum() / 2

    return minimize(loss, prior, bounds=[-np.log(_TEMPERATURES[::-1]), (None, None)]).x


def balanced_threshold(probabilities: np.ndarray, labels: np.ndarray) -> float:
    """The probability from which to give one of several labels, for the best F1.

    For calibrated probabilities that is half of the best F1 itself (Lipton et al., 2014), which is far steadier than
    the place at which a few images happen to reach it. One right answer is added, so no image at all gives a half.
    """
    hits = labels[np.argsort(-probabilities)].cumsum()
    scores = 2 * (hits + 1) / (labels.sum() + np.arange(1, len(labels) + 1) + 2)
    return round(float(max(scores.max(), 2 / (labels.sum() + 2))) / 2, 4)


def threshold(probabilities: np.ndarray, recall: float) -> float:
    """The probability from which to answer one class, so as to catch `recall` of its future images.

    A new image falls below the kth lowest of n others with probability k/(n+1).
    """
    scores = np.sort(probabilities)
    rank = max(1, math.floor((len(scores) + 1) * (1 - recall) + 1e-9))
    return float(np.float32(scores[min(rank, len(scores)) - 1] * (1 - _SLACK)))
