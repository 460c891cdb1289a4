"""For a model of good images alone: its false alarms and its recall."""

from collections.abc import Sequence

from scipy import stats

from sightmill.artifacts import ANOMALY, Answer
from sightmill.evaluation import intervals

# From about this many defects to learn from, a classifier is worth a try.
ENOUGH_DEFECTS = 30


def sides(answers: Sequence[Answer]) -> tuple[list[Answer], list[Answer]]:
    """For the good images, and for the defects."""
    return [a for a in answers if a.label != ANOMALY], [a for a in answers if a.label == ANOMALY]


def scores(answers: Sequence[Answer]) -> dict[str, float]:
    """Those that can be measured on these images."""
    good, defects = sides(answers)
    found: dict[str, float] = {"false_alarms": sum(not answer.right for answer in good) / len(good)} if good else {}
    if defects:
        found["recall"] = intervals.score(defects, "accuracy")
    if good and defects:
        pairs = stats.mannwhitneyu(*([a.anomaly_score for a in side] for side in (defects, good))).statistic
        found["auroc"] = float(pairs) / len(good) / len(defects)
    return found | {"defects": len(defects)}


def bounds(answers: Sequence[Answer]) -> dict[str, tuple[float, float]]:
    (good, defects), found = sides(answers), {}
    if good:
        low, high = intervals.bounds(good, "accuracy")
        found["false_alarms"] = 1 - high, 1 - low
    return found | ({"recall": intervals.bounds(defects, "accuracy")} if defects else {})


def advice(answers: Sequence[Answer], unlearned: int) -> str:
    """`unlearned` is how many labelled defects a classifier could learn from."""
    if unlearned < ENOUGH_DEFECTS or all(answer.right for answer in answers):
        return ""
    return (
        f"There are {unlearned:,} labelled defects to learn from, so a classifier is likely to do better on those "
        "kinds, though it may miss new ones. Try `sightmill run -S data.good_label=null`; the gate compares the two."
    )
