"""The gate where either model learned from good images alone. It compares false alarms and recall, image by image."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from scipy import stats

from sightmill.artifacts import Alarm, Answer, Ruling
from sightmill.core.params.schema import GateParams
from sightmill.evaluation import alarms, gate, intervals

# With fewer good images, or fewer defects, that side cannot be judged.
_FEWEST = 10
_LEAST_AUROC = 0.5 + gate.LEAST_GAIN / 2
_CHANCE = 0.01


@dataclass(frozen=True)
class _Change:
    """In the share of right answers, for the good images or for the defects."""

    before: float
    after: float
    low: float
    high: float
    text: str


def alone(answers: Sequence[Answer], alarm: Alarm, rules: GateParams, holds: Sequence[str]) -> Ruling:
    """On a model's own merits. With no defect to test on, those are its false alarms."""
    (good, defects), doubts = alarms.sides(answers), list(holds)
    if not good:
        return Ruling("rejected", "every good test image has a copy or a group-mate in another split")
    scores, balanced = alarms.scores(answers), intervals.score(answers, "balanced_accuracy")
    merit = f"it raises a false alarm on {scores['false_alarms']:.1%} of {len(good):,} good test images, and " + (
        f"finds {scores['recall']:.1%} of {len(defects):,} defects"
        if defects
        else "its recall is unknown, since there is no defect to test on"
    )
    if scores.get("auroc", 1) < _LEAST_AUROC:
        doubts.append(f"it does not tell defects from good images (its AUROC is {scores['auroc']:.1%})")
        if min(len(good), len(defects)) >= _FEWEST:
            return Ruling("rejected", doubts[-1])
    elif len(defects) >= _FEWEST and scores["recall"] <= scores["false_alarms"] + gate.LEAST_GAIN:
        doubts.append("at its threshold it hardly flags defects more often than good images")
    if balanced < rules.min_accuracy:
        return Ruling("rejected", f"it scores {balanced:.1%}, and gate.min_accuracy is {rules.min_accuracy:.1%}")
    if _is_refuted(good, alarm):
        doubts.append(
            f"it has more false alarms than the {100 * alarm.false_alarms:g}% of export.false_alarms, so the good test "
            "images differ from those that it learned from"
        )
    doubts += ["gate.manual_approval is on"] * rules.manual_approval
    return Ruling("needs approval" if doubts else "promoted", "; ".join([*doubts, merit]))


def against(
    own: Ruling, champion: gate.Rival | None, best: gate.Rival | None, allowed: float, rules: GateParams
) -> Ruling:
    """From the ruling on its own merits. False alarms may rise as far as `allowed`."""
    rivals = [rival for rival in (champion, best) if rival]
    comparison, record = (rival.compare("balanced_accuracy") if rival else None for rival in (champion, best))
    trusted = (result for result in (record, comparison) if result and result.images >= gate.LEAST_COMPARABLE)
    ahead = (result.version for result in trusted if result.champion > result.candidate)
    ruling = replace(own, comparison=comparison, bettered_by=next(ahead, None))
    if own.outcome == "rejected" or not rivals:
        return ruling
    doubts, merits = [own.reason] * (own.outcome == "needs approval"), []
    for rival in rivals:
        quiet, found = _changes(rival)
        changes = [change for change in (quiet, found) if change]
        falls = [c for c in changes if c.after < c.before - rules.margin and (c is found or c.after < 1 - allowed)]
        faults = [c.text for c in falls if c.high < 0]
        faults += gate.faults_in_a_part([], rival, rules) if rival is champion and not faults else []
        # Fewer false alarms for less recall, or the reverse, is a choice and not a fault.
        if faults and not any(change.low > 0 for change in changes):
            return replace(ruling, outcome="rejected", reason=faults[0])
        if faults or falls:
            why = "it trades false alarms against recall" if faults else "it may be worse, or that may be chance"
            doubts.append(f"{why}: {', and '.join(change.text for change in changes)}")
            # Whoever approves it accepts the fall, and so makes it the one to measure against.
            ruling = replace(ruling, bettered_by=None)
        elif rival is champion:
            merits = [", and ".join(change.text for change in changes)] * bool(changes)
    if champion:
        doubts += [*_too_few(champion), *gate.unjudged([], champion)]
    reason = "; ".join(doubts + merits) or own.reason
    return replace(ruling, outcome="needs approval" if doubts else "promoted", reason=reason)


def _changes(rival: gate.Rival) -> Iterator[_Change | None]:
    """For the good images, and then for the defects."""
    pairs = zip(alarms.sides(rival.answers), alarms.sides(rival.candidate), strict=True)
    for (old, new), is_good in zip(pairs, (True, False), strict=True):
        if not old:
            yield None
            continue
        before, after = (intervals.score(side, "accuracy") for side in (old, new))
        what = f"its false alarms are {1 - after:.1%} against {1 - before:.1%}"
        what = what if is_good else f"its recall is {after:.1%} against {before:.1%}"
        text = f"{what} for version {rival.version} on the same {len(old):,} {'good images' if is_good else 'defects'}"
        yield _Change(before, after, *intervals.paired_bounds(old, new, "accuracy"), text)


def _too_few(champion: gate.Rival) -> Iterator[str]:
    sides = zip(alarms.sides(champion.answers), ("false alarms", "recall"), ("good images", "defects"), strict=True)
    for side, measure, images in sides:
        if len(side) < _FEWEST:
            yield f"comparing its {measure} takes {_FEWEST} {images} to test on, and there are {len(side)}"


def _is_refuted(good: Sequence[Answer], alarm: Alarm) -> bool:
    """The threshold comes from a sample too, so its true rate is uncertain, and the count is beta-binomial."""
    units, above = len({answer.unit or answer.digest for answer in good}), alarm.false_alarms * (alarm.images + 1)
    count = round(units * sum(not answer.right for answer in good) / len(good))
    return bool(stats.betabinom.sf(count - 1, units, above, alarm.images + 1 - above) < _CHANCE)
