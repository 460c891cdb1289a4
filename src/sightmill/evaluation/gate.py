"""Decide whether a model becomes the champion."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from sightmill.artifacts import Answer, ClassChanges, Comparison, Outcome, Ruling, count_classes
from sightmill.core.errors import some
from sightmill.core.params.schema import GateParams, Metric
from sightmill.evaluation import intervals
from sightmill.evaluation.intervals import by_label
from sightmill.evaluation.slices import by_slice

# To beat guessing clearly, a model must avoid at least this share of guessing's mistakes.
LEAST_GAIN = 0.1
LEAST_COMPARABLE = 50
_CHANCE = 0.05
# A champion that has clearly lost more than this since its promotion is no standard to measure by.
_COLLAPSE = 0.1
# Keeps a score that is exactly at a limit from being decided by rounding.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Rival:
    """A present or past champion. Its answers, under today's class names, pair with the candidate's."""

    version: int
    classes: ClassChanges
    answers: Sequence[Answer]
    candidate: Sequence[Answer]
    # Its plain accuracy when it became champion.
    accuracy_then: float | None = None
    # How many images it was trained and validated on, and how many of them are no longer in the data.
    images_seen: int = 0
    images_gone: int = 0
    # How many test images are left out since either model learned from them or from their relatives.
    tests_seen: int = 0

    def compare(self, metric: Metric) -> Comparison | None:
        if not any(answer.label for answer in self.answers):
            return None
        pairs = list(zip(self.answers, self.candidate, strict=True))
        return Comparison(
            self.version,
            len(pairs),
            intervals.score(self.answers, metric),
            intervals.score(self.candidate, metric),
            *intervals.paired_bounds(self.answers, self.candidate, metric),
            fixed=[new.name for old, new in pairs if new.right > old.right],
            broken=[new.name for old, new in pairs if new.right < old.right],
        )


def decide(
    answers: Sequence[Answer],
    champion: Rival | None,
    best: Rival | None,
    metric: Metric,
    rules: GateParams,
    holds: Sequence[str] = (),
) -> Ruling:
    """`best` is the best past champion, if that is not the present one. `holds` are other reasons to ask a person."""
    comparison = champion.compare(metric) if champion else None
    record = best.compare(metric) if best else None
    trusted = [c for c in (record, comparison) if c and c.images >= LEAST_COMPARABLE]
    bettered_by = next((c.version for c in trusted if c.champion > c.candidate + _ROUNDING), None)

    def ruling(outcome: Outcome, reason: str) -> Ruling:
        return Ruling(outcome, reason, comparison, champion.classes if champion else None, None, bettered_by)

    if fault := _fault_of_its_own(answers, metric, rules):
        return ruling("rejected", fault)
    falls = [c for c in reversed(trusted) if c.candidate < c.champion - rules.margin - _ROUNDING]

    def fall(result: Comparison) -> str:
        note = ", the best past champion," if result is record else ""
        return f"{_scores(result, note)}, and gate.margin allows a fall of {rules.margin:.1%}"

    if clear := next((result for result in falls if result.high < 0), None):
        return ruling("rejected", fall(clear))
    if champion and (fault := next(faults_in_a_part(answers, champion, rules), None)):
        return ruling("rejected", fault)
    merit = _scores(comparison) if comparison else f"it scores {_against_guessing(answers, metric)}"
    doubts = [*holds, *(unjudged(answers, champion) if champion else ())]
    if champion and not intervals.MEASURES[metric].sees_thresholds:
        doubts += _worse_answers(champion, rules)
    if rules.manual_approval:
        doubts.append("gate.manual_approval is on")
    if falls:
        # Whoever approves it accepts the fall, and so makes it the one to measure against.
        bettered_by, needed = None, _images_to_settle(falls[0])
        doubts.append(
            f"{fall(falls[0])}, but chance could explain this one; about {needed:,} test images would settle it"
        )
        return ruling("needs approval", "; ".join(doubts))
    return ruling("needs approval", "; ".join([*doubts, merit])) if doubts else ruling("promoted", merit)


def _fault_of_its_own(answers: Sequence[Answer], metric: Metric, rules: GateParams) -> str | None:
    if not answers:
        return "every test image has a copy or a group-mate in another split"
    if len({answer.label for answer in answers}) == 1:
        return "the test images are all of one class, so it cannot be told from a guess"
    achieved, guessing = intervals.score(answers, metric), intervals.MEASURES[metric].guessing(answers)
    scores = _against_guessing(answers, metric)
    if achieved < guessing + LEAST_GAIN * (1 - guessing):
        return f"it does not clearly beat guessing ({scores})"
    # Image by image, or a few large groups could never give a first champion.
    if intervals.bounds([replace(answer, unit="") for answer in answers], metric, _CHANCE)[0] <= guessing:
        return f"{len(answers):,} test images are too few to rule out luck ({scores}); add images"
    if achieved < rules.min_accuracy - _ROUNDING:
        return f"it scores {achieved:.1%}, and gate.min_accuracy is {rules.min_accuracy:.1%}"
    return None


def faults_in_a_part(answers: Sequence[Answer], champion: Rival, rules: GateParams) -> Iterator[str]:
    tested = by_label(answers)
    for name in sorted(tested.keys() & champion.classes.added):
        if (recall := intervals.score(tested[name], "accuracy")) < rules.new_class_recall - _ROUNDING:
            yield (
                f"it finds {recall:.0%} of the {len(tested[name]):,} test images of the new class {name}, "
                f"and gate.new_class_recall is {rules.new_class_recall:.0%}"
            )
    if len(champion.answers) < LEAST_COMPARABLE:
        return
    sides = champion.answers, champion.candidate
    classes = [{f"recall of {name}": own for name, own in by_label(side).items()} for side in sides]
    slices = [{f"accuracy where {c} is {value}": own for (c, value), own in by_slice(side).items()} for side in sides]
    for earlier, later in (classes, slices):
        for what in earlier:
            before, after = earlier[what], later[what]
            # Every class, or slice, is another chance of a false alarm, so they share the allowance.
            _, high = intervals.paired_bounds(before, after, "accuracy", _CHANCE / len(earlier))
            if high < -rules.max_class_fall:
                old, new = (intervals.score(side, "accuracy") for side in (before, after))
                yield (
                    f"its {what} is {new:.0%} against {old:.0%} for version {champion.version} on "
                    f"{len(before):,} test images, and gate.max_class_fall allows {rules.max_class_fall:.0%}"
                )


def unjudged(answers: Sequence[Answer], champion: Rival) -> Iterator[str]:
    """What the gate cannot judge, and leaves to a person."""
    changes = champion.classes
    if 2 * champion.images_gone > champion.images_seen:
        yield (
            f"{champion.images_gone:,} of the {champion.images_seen:,} images that version {champion.version} learned "
            "from are gone (a run uses only the folder that it is given, so put new images beside the old ones)"
        )
    if collapse := _collapse(champion):
        yield collapse
    if changes.merged:
        yield f"classes have been merged: {some([f'{old} into {new}' for old, new in changes.merged.items()])}"
    if changes.removed:
        yield f"it no longer knows {some(changes.removed)}"
    if changes.relabelled:
        yield f"most images have changed class: {some([f'{old} to {new}' for old, new in changes.relabelled.items()])}"
    if untested := sorted(set(changes.added) - count_classes(answer.label for answer in answers).keys()):
        yield f"there is no test image of the new class {some(untested)}"
    if (count := len(champion.answers)) < LEAST_COMPARABLE:
        why = (
            f"; one of the two models learned from the other {champion.tests_seen:,}, or from their groups, copies or "
            f"look-alikes, so version {champion.version}'s score may have been too high: go by this one's"
        ) * bool(champion.tests_seen)
        yield f"only {count} test images can be compared with version {champion.version}, not {LEAST_COMPARABLE}{why}"


def _worse_answers(champion: Rival, rules: GateParams) -> Iterator[str]:
    """A model can rank the images as well as the champion, and still give them wrong labels more often."""
    result = champion.compare("accuracy")
    if result and result.images >= LEAST_COMPARABLE and result.high < -rules.margin:
        yield (
            f"every label is right on {result.candidate:.1%} of the test images, against {result.champion:.1%} for "
            f"version {result.version}, so check the labels of the validation images, which set the thresholds"
        )


def _collapse(champion: Rival) -> str | None:
    """Where the candidate does as well as the champion once did, the test images are only harder, or newer."""
    if not champion.answers or (then := champion.accuracy_then) is None:
        return None
    now, candidate = (intervals.score(side, "accuracy") for side in (champion.answers, champion.candidate))
    if max(candidate, intervals.bounds(champion.answers, "accuracy", _CHANCE)[1]) >= then - _COLLAPSE:
        return None
    return (
        f"the accuracy of version {champion.version} itself has fallen from {then:.1%} to {now:.1%}, "
        "so check the labels of the test images"
    )


def _images_to_settle(result: Comparison) -> int:
    """How many would take the interval of a fall this large clear of zero. It narrows with their square root."""
    fall = result.champion - result.candidate
    needed = result.images * ((result.high + fall) / fall) ** 2
    unit = 10 ** (int(math.log10(needed)) - 1)
    return int(unit * (needed // unit + 1))


def _against_guessing(answers: Sequence[Answer], metric: Metric) -> str:
    measure = intervals.MEASURES[metric]
    return f"{measure.score(answers):.1%} against {measure.guessing(answers):.1%} for {measure.guess}"


def _scores(result: Comparison, note: str = "") -> str:
    return (
        f"it scores {result.candidate:.1%} against {result.champion:.1%} for version {result.version}{note} "
        f"on the same {result.images:,} test images"
    )
