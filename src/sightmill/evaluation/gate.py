"""Decide whether a model becomes the champion."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import islice

from sightmill.artifacts import Answer, ClassChanges, Comparison, GradeErrors, Outcome, Ruling, count_classes
from sightmill.core.errors import some
from sightmill.core.params.schema import GateParams, Metric
from sightmill.evaluation import intervals
from sightmill.evaluation.grades import Nearness, WithinOne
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

    def compare(self, metric: Metric, order: Sequence[str] = ()) -> Comparison | None:
        if not any(answer.label for answer in self.answers):
            return None
        pairs = list(zip(self.answers, self.candidate, strict=True))
        return Comparison(
            self.version,
            len(pairs),
            intervals.score(self.answers, metric),
            intervals.score(self.candidate, metric),
            *intervals.paired_bounds(self.answers, self.candidate, metric),
            fixed=[new.name for old, new in pairs if new.distance(order) < old.distance(order)],
            broken=[new.name for old, new in pairs if new.distance(order) > old.distance(order)],
            grades=self._errors(_nearness(metric, order)) if order else None,
        )

    def _errors(self, measure: Nearness) -> GradeErrors:
        low, high = intervals.difference(self.answers, self.candidate, measure)
        old, new = (abs(measure.score(side)) for side in (self.answers, self.candidate))
        return GradeErrors(old, new, -high, -low, measure.balanced)


def decide(
    answers: Sequence[Answer],
    champion: Rival | None,
    best: Rival | None,
    metric: Metric,
    rules: GateParams,
    holds: Sequence[str] = (),
    order: Sequence[str] = (),
) -> Ruling:
    """`best` is the best past champion, if that is not the present one. `holds` are other reasons to ask a person.

    With an `order`, the labels are grades, and the mean error takes the place of the score.
    """
    comparison = champion.compare(metric, order) if champion else None
    record = best.compare(metric, order) if best else None
    trusted = [c for c in (record, comparison) if c and c.images >= LEAST_COMPARABLE]
    bettered_by = next((c.version for c in trusted if c.gain < -_ROUNDING), None)

    def ruling(outcome: Outcome, reason: str) -> Ruling:
        return Ruling(outcome, reason, comparison, champion.classes if champion else None, None, bettered_by)

    if fault := _fault_of_its_own(answers, metric, rules, order):
        return ruling("rejected", fault)
    falls = [c for c in reversed(trusted) if c.gain < -rules.margin - _ROUNDING]

    def fall(result: Comparison) -> str:
        note = ", the best past champion," if result is record else ""
        allowed = f"a rise of {rules.margin:g}" if order else f"a fall of {rules.margin:.1%}"
        return f"{_scores(result, note)}, and gate.margin allows {allowed}"

    if clear := next((result for result in falls if result.most_gain < 0), None):
        return ruling("rejected", fall(clear))
    if champion and (fault := next(faults_in_a_part(answers, champion, rules, order), None)):
        return ruling("rejected", fault)
    merit = _scores(comparison) if comparison else _merit_alone(answers, metric, order)
    doubts = [*holds, *(unjudged(answers, champion) if champion else ())]
    if champion and not intervals.MEASURES[metric].sees_thresholds:
        doubts += _worse_answers(champion, rules)
    if champion and order:
        doubts += islice(_more_near_misses(champion, rules, order), 1)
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


def _fault_of_its_own(answers: Sequence[Answer], metric: Metric, rules: GateParams, order: Sequence[str]) -> str | None:
    if not answers:
        return "every test image has a copy or a group-mate in another split"
    if len({answer.label for answer in answers}) == 1:
        return "the test images are all of one class, so it cannot be told from a guess"
    # Image by image, or a few large groups could never give a first champion.
    apart, achieved = [replace(answer, unit="") for answer in answers], intervals.score(answers, metric)
    if order:
        guess = (measure := _nearness(metric, order)).best_guess(apart)
        is_better = measure.score(apart) >= (1 - LEAST_GAIN) * measure.score(guess)
        is_sure = intervals.difference(guess, apart, measure, _CHANCE)[0] > 0
    else:
        guessing = intervals.MEASURES[metric].guessing(answers)
        is_better = achieved >= guessing + LEAST_GAIN * (1 - guessing)
        is_sure = intervals.bounds(apart, metric, _CHANCE)[0] > guessing
    scores = _against_guessing(answers, metric, order)
    if not is_better:
        return f"it does not clearly beat guessing ({scores})"
    if not is_sure:
        return f"{len(answers):,} test images are too few to rule out luck ({scores}); add images"
    if achieved < rules.min_accuracy - _ROUNDING:
        return f"it scores {achieved:.1%}, and gate.min_accuracy is {rules.min_accuracy:.1%}"
    return None


def faults_in_a_part(
    answers: Sequence[Answer], champion: Rival, rules: GateParams, order: Sequence[str] = ()
) -> Iterator[str]:
    """Among grades, a near miss is no fault here."""
    tested = by_label(answers)
    for name in sorted(tested.keys() & champion.classes.added):
        if (recall := intervals.score(tested[name], "accuracy")) < rules.new_class_recall - _ROUNDING:
            yield (
                f"it finds {recall:.0%} of the {len(tested[name]):,} test images of the new class {name}, "
                f"and gate.new_class_recall is {rules.new_class_recall:.0%}"
            )
    measure = WithinOne(False, order) if order else intervals.Accuracy(balanced=False)
    titles = ("share within one grade of", "share within one grade") if order else ("recall of", "accuracy")
    for what, images, old, new in _falls_in_parts(champion, measure, rules.max_class_fall, *titles):
        yield (
            f"its {what} is {new:.0%} against {old:.0%} for version {champion.version} on "
            f"{images:,} test images, and gate.max_class_fall allows {rules.max_class_fall:.0%}"
        )


def _more_near_misses(champion: Rival, rules: GateParams, order: Sequence[str]) -> Iterator[str]:
    """A model that has stopped giving one grade, and gives its neighbour instead, may still be better on average."""
    titles = "mean error on grade", "mean error"
    for what, images, old, new in _falls_in_parts(champion, Nearness(False, order), rules.max_class_fall, *titles):
        yield (
            f"its {what} is {abs(new):.2f} against {abs(old):.2f} for version {champion.version} on {images:,} test "
            f"images, and gate.max_class_fall allows a rise of {rules.max_class_fall:g}"
        )


def _falls_in_parts(
    champion: Rival, measure: intervals.Accuracy, allowed: float, of_class: str, of_slice: str
) -> Iterator[tuple[str, int, float, float]]:
    """Each class or slice that is clearly worse by more than is allowed: its title, its size, and the two scores."""
    if len(champion.answers) < LEAST_COMPARABLE:
        return
    sides = champion.answers, champion.candidate
    classes = [{f"{of_class} {name}": own for name, own in by_label(side).items()} for side in sides]
    slices = [{f"{of_slice} where {c} is {value}": own for (c, value), own in by_slice(side).items()} for side in sides]
    for earlier, later in (classes, slices):
        for what, before in earlier.items():
            # Every class, or slice, is another chance of a false alarm, so they share the allowance.
            if intervals.difference(before, later[what], measure, _CHANCE / len(earlier))[1] < -allowed:
                yield what, len(before), measure.score(before), measure.score(later[what])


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
    needed = result.images * ((result.most_gain - result.gain) / result.gain) ** 2
    unit = 10 ** (int(math.log10(needed)) - 1)
    return int(unit * (needed // unit + 1))


def _nearness(metric: Metric, order: Sequence[str]) -> Nearness:
    return Nearness(metric == "balanced_accuracy", order)


def _merit_alone(answers: Sequence[Answer], metric: Metric, order: Sequence[str]) -> str:
    return f"it {'has' if order else 'scores'} {_against_guessing(answers, metric, order)}"


def _against_guessing(answers: Sequence[Answer], metric: Metric, order: Sequence[str]) -> str:
    if order:
        guess = (nearness := _nearness(metric, order)).best_guess(answers)
        return (
            f"a {'balanced ' * nearness.balanced}mean error of {abs(nearness.score(answers)):.3f} grades against "
            f"{abs(nearness.score(guess)):.3f} for always guessing {guess[0].predicted}"
        )
    measure = intervals.MEASURES[metric]
    return f"{measure.score(answers):.1%} against {measure.guessing(answers):.1%} for {measure.guess}"


def _scores(result: Comparison, note: str = "") -> str:
    if errors := result.grades:
        both = f"its {errors.title} is {errors.candidate:.3f} grades against {errors.champion:.3f}"
    else:
        both = f"it scores {result.candidate:.1%} against {result.champion:.1%}"
    return f"{both} for version {result.version}{note} on the same {result.images:,} test images"
