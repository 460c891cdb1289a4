"""Tell whether answers in service differ from those for the test images. It needs no labels.

A change counts only if it is both unlikely to be chance, and large enough to matter.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from statistics import fmean

import numpy as np
from scipy import stats

from sightmill.artifacts import Said, count_filed, filed_under, written

LEAST_ANSWERS = 30
# For each test, so that the two for drift raise a false alarm in under 2% of windows.
_CHANCE = 0.01
# The rise in the unfamiliar share, the fall in mean confidence, and the change in the mix of classes.
_UNFAMILIAR, _CONFIDENCE, _SHARE = 0.05, 0.05, 0.1
_SHUFFLES = 2000
_CLASSES_NAMED = 3


def reasons(tested: Sequence[Said], recent: Sequence[Said]) -> dict[str, str]:
    """A sentence for each way in which the images look different, beyond what another mix of classes explains."""
    if len(recent) < LEAST_ANSWERS:
        return {}
    tests = {"unfamiliar": _more_unfamiliar, "confidence": _less_sure}
    return {kind: reason for kind, test in tests.items() if (reason := test(tested, recent))}


def _expected(tested: Sequence[Said], recent: Sequence[Said], measure: Callable[[Said], float]) -> float:
    """The test images' mean, if they had the recent mix. It spares an alarm when a hard class has become common."""
    usual, own = fmean(map(measure, tested)), defaultdict(list)
    for answer in tested:
        own[answer.label].append(measure(answer))
    # One usual image is added to each class, which may have few or none.
    means = {label: fmean([usual, *values]) for label, values in own.items()}
    return fmean(means.get(answer.label, usual) for answer in recent)


def unfamiliar(answers: Sequence[Said]) -> int:
    return sum(answer.familiar is False for answer in answers)


def shares(tested: Sequence[Said], recent: Sequence[Said]) -> list[tuple[str, float, float]]:
    """Each class's share of both. The one that changed most is first."""
    before, now = (count_filed(answer.label for answer in side) for side in (tested, recent))
    rows = [(written(name), before[name] / len(tested), now[name] / len(recent)) for name in sorted(before | now)]
    return sorted(rows, key=lambda row: -abs(row[2] - row[1]))


def _more_unfamiliar(tested: Sequence[Said], recent: Sequence[Said]) -> str | None:
    now, before = (unfamiliar(side) / len(side) for side in (recent, tested))
    table = [[unfamiliar(side), len(side) - unfamiliar(side)] for side in (recent, tested)]
    expected = max(before, _expected(tested, recent, lambda answer: answer.familiar is False))
    if now - expected < _UNFAMILIAR or stats.fisher_exact(table, "greater").pvalue >= _CHANCE:
        return None
    return f"{now:.0%} of the images are unlike the training images, against {before:.0%} of the test images."


def _less_sure(tested: Sequence[Said], recent: Sequence[Said]) -> str | None:
    now, before = ([answer.confidence for answer in side] for side in (recent, tested))
    fall = min(fmean(before), _expected(tested, recent, lambda answer: answer.confidence)) - fmean(now)
    if fall < _CONFIDENCE or stats.mannwhitneyu(now, before, alternative="less").pvalue >= _CHANCE:
        return None
    return f"The model is less sure: {fmean(now):.0%} on average, against {fmean(before):.0%} on the test images."


def other_mix(tested: Sequence[Said], recent: Sequence[Said]) -> str | None:
    """The measure is the share of the answers that would have to change class for the two mixes to agree."""
    if len(recent) < LEAST_ANSWERS:
        return None
    labels, changes = Counter(answer.label for answer in (*recent, *tested)), shares(tested, recent)
    lately = Counter(answer.label for answer in recent)
    now, both = np.array([lately[label] for label in labels]), np.array(list(labels.values()))
    # Images are shuffled whole. Each then shares its one vote among its classes.
    names = sorted(count_filed(labels))
    votes = np.array([np.isin(names, filed_under(label)) / len(filed_under(label)) for label in labels])

    def distance(counts: np.ndarray) -> np.ndarray:
        return np.abs((counts / len(recent) - (both - counts) / len(tested)) @ votes).sum(-1) / 2

    by_chance = distance(np.random.default_rng(0).multivariate_hypergeometric(both, len(recent), _SHUFFLES))
    if distance(now) - by_chance.mean() < _SHARE or (by_chance >= distance(now) - 1e-9).mean() >= _CHANCE:
        return None
    moved = [f"{name} went from {old:.0%} to {new:.0%}" for name, old, new in changes[:_CLASSES_NAMED] if old != new]
    return f"The mix of answers differs from that of the test images: {', '.join(moved)}."
