"""Which answers may pass with no review, so that no more than a given share of those is wrong.

That is selective classification (Geifman and El-Yaniv, 2017). Thresholds are tested in a fixed order, from strict to
lenient, until one fails, which costs none of the confidence that a search among them would.
"""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import betainc

from sightmill.artifacts import Answer

# A confidence that no answer reaches.
NONE_PASS = 2.0
_CHANCE = 0.05
# One wrong label among the surest answers ends a sequence of tests. So with enough images there are several, which
# start at these shares of them and divide the chance.
_STARTS = (0, 0.3, 0.6)


@dataclass(frozen=True)
class Curve:
    """For each confidence, from the highest: the answers that reach it, of which relatives count as one together."""

    confidences: np.ndarray
    units: np.ndarray
    wrong: np.ndarray


def curve(answers: Sequence[Answer]) -> Curve:
    passed, missed, wrong, points = Counter[str](), Counter[str](), 0.0, {}
    for answer in sorted(answers, key=lambda answer: -answer.confidence):
        unit = answer.unit or answer.digest
        wrong -= missed[unit] / max(1, passed[unit])
        passed[unit] += 1
        missed[unit] += not answer.right
        wrong += missed[unit] / passed[unit]
        points[answer.confidence] = answer.confidence, len(passed), max(0, wrong)
    return Curve(*np.array(list(points.values())).reshape(-1, 3).T)


def images_needed(max_error: float, chance: float = _CHANCE) -> int:
    """With every one of them right."""
    return math.ceil(math.log(chance) / math.log1p(-max_error))


def threshold(answers: Sequence[Answer], max_error: float) -> float:
    """The least confidence to pass, from answers for images that the model did not learn from."""
    found, least = curve(answers), NONE_PASS
    total = found.units[-1]
    starts = _STARTS if total >= 2 * images_needed(max_error) else _STARTS[-1:]
    chance = _CHANCE / len(starts)
    # The chance of so few mistakes, if their true share were the limit.
    holds = betainc(np.maximum(found.units - found.wrong, 1e-9), found.wrong + 1, 1 - max_error) <= chance
    for share in starts:
        first = np.searchsorted(found.units, max(share * total, images_needed(max_error, chance)))
        if count := np.cumprod(holds[first:]).sum():
            least = min(least, float(found.confidences[first + count - 1]))
    return least


def describe(answers: Sequence[Answer], max_error: float, least: float) -> str:
    """What `threshold` found, and what it would take if that is nothing."""
    found, limit = curve(answers), f"{100 * max_error:g}%"
    if least < NONE_PASS:
        return (
            f"Answers with a confidence of {least:.2%} or more need no review: under {limit} of them should be wrong, "
            "on images of the classes that it knows."
        )
    start, total = f"Every answer is marked for review, since under {limit} wrong cannot be promised", found.units[-1]
    if total < (needed := images_needed(max_error)):
        return (
            f"{start} from {total:,.0f} independent validation images. It takes {needed:,} with no mistake, "
            "and more with some. Add images, or raise export.max_error."
        )
    # With more images like these, at the threshold that would need the fewest. The bound is Chernoff's.
    errors = ((found.wrong + 0.5) / found.units).clip(None, max_error)
    evidence = errors * np.log(errors / max_error) + (1 - errors) * np.log((1 - errors) / (1 - max_error))
    if (most := (evidence * found.units).max()) < 0.1:
        return f"{start}: even its surest answers are wrong about as often, or more. Correct the suspects, or raise it."
    needed = max(1.2, -math.log(_CHANCE / len(_STARTS)) / most) * total
    return f"{start} from {total:,.0f} independent validation images. It takes about {needed:,.0f} like them."


def scores(answers: Sequence[Answer]) -> dict[str, float]:
    """Nothing, unless the model marks answers for review."""
    if not answers or answers[0].review is None:
        return {}
    passed = [answer for answer in answers if not answer.review]
    error = sum(not answer.right for answer in passed) / max(1, len(passed))
    return {"passed_share": len(passed) / len(answers), "passed_error": error}


def refutation(answers: Sequence[Answer], max_error: float | None) -> str | None:
    """If more of the answers that pass are wrong than chance explains."""
    if max_error is None or not (passed := [answer for answer in answers if not answer.review]):
        return None
    units, wrong = (found := curve(passed)).units[-1], found.wrong[-1]
    if wrong <= max_error * units or betainc(wrong, units - wrong + 1, max_error) > _CHANCE:
        return None
    return (
        f"{scores(passed)['passed_error']:.1%} of the {len(passed):,} test answers that need no review are wrong, "
        f"and export.max_error promises under {100 * max_error:g}%"
    )
