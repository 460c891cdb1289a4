"""Decide whether a model becomes the champion."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from sightmill.artifacts import Answer, ClassChanges, Comparison, Decision, Outcome
from sightmill.core.errors import some
from sightmill.core.params.schema import GateParams, Metric
from sightmill.evaluation import intervals

# To beat guessing clearly, a model must avoid at least this share of guessing's mistakes.
LEAST_GAIN = 0.1
LEAST_COMPARABLE = 50
_CHANCE = 0.05
# Keeps a score that is exactly at a limit from being decided by rounding.
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Rival:
    """A present or past champion. Its answers, under today's class names, pair with the candidate's."""

    version: int
    classes: ClassChanges
    answers: Sequence[Answer]
    candidate: Sequence[Answer]

    def compare(self, metric: Metric) -> Comparison | None:
        if not self.answers:
            return None
        pairs = list(zip(self.answers, self.candidate, strict=True))
        return Comparison(
            self.version,
            len(pairs),
            intervals.score(self.answers, metric),
            intervals.score(self.candidate, metric),
            *intervals.paired_bounds(self.answers, self.candidate, metric),
            fixed=[new.path for old, new in pairs if new.right > old.right],
            broken=[new.path for old, new in pairs if new.right < old.right],
        )


def decide(
    answers: Sequence[Answer], champion: Rival | None, best: Rival | None, metric: Metric, rules: GateParams
) -> Decision:
    """`best` is the best past champion, where that is not the present one."""
    comparison = champion.compare(metric) if champion else None
    record = best.compare(metric) if best else None
    trusted = [c for c in (record, comparison) if c and c.images >= LEAST_COMPARABLE]
    bettered_by = next((c.version for c in trusted if c.champion > c.candidate + _ROUNDING), None)

    def decision(outcome: Outcome, reason: str) -> Decision:
        return Decision(outcome, reason, comparison, champion.classes if champion else None, None, bettered_by)

    if fault := _fault_of_its_own(answers, metric, rules):
        return decision("rejected", fault)
    for result in reversed(trusted):
        if result.candidate < result.champion - rules.margin - _ROUNDING:
            note = ", the best past champion," if result is record else ""
            return decision("rejected", f"{_scores(result, note)}, and gate.margin allows a fall of {rules.margin:.1%}")
    if champion and (fault := next(_faults_in_a_class(answers, champion, rules), None)):
        return decision("rejected", fault)
    merit = _scores(comparison) if comparison else f"it scores {_against_guessing(answers, metric)}"
    doubts = list(_doubts(answers, champion)) if champion else []
    if rules.manual_approval:
        doubts.append("gate.manual_approval is on")
    return decision("needs approval", "; ".join([*doubts, merit])) if doubts else decision("promoted", merit)


def _fault_of_its_own(answers: Sequence[Answer], metric: Metric, rules: GateParams) -> str | None:
    if not answers:
        return "every test image has a copy or a group-mate in another split"
    if len({answer.label for answer in answers}) == 1:
        return "the test images are all of one class, so it cannot be told from a guess"
    achieved, guessing = intervals.score(answers, metric), _guessing(answers, metric)
    scores = _against_guessing(answers, metric)
    if achieved < guessing + LEAST_GAIN * (1 - guessing):
        return f"it does not clearly beat guessing ({scores})"
    if intervals.bounds(answers, metric, _CHANCE)[0] <= guessing:
        return f"{len(answers):,} test images are too few to rule out luck ({scores}); add images"
    if achieved < rules.min_accuracy - _ROUNDING:
        return f"it scores {achieved:.1%}, and gate.min_accuracy is {rules.min_accuracy:.1%}"
    return None


def _faults_in_a_class(answers: Sequence[Answer], champion: Rival, rules: GateParams) -> Iterator[str]:
    tested = intervals.by_label(answers)
    for name in champion.classes.added:
        if (
            name in tested
            and (recall := intervals.score(tested[name], "accuracy")) < rules.new_class_recall - _ROUNDING
        ):
            yield (
                f"it finds {recall:.0%} of the {len(tested[name]):,} test images of the new class {name}, "
                f"and gate.new_class_recall is {rules.new_class_recall:.0%}"
            )
    if len(champion.answers) < LEAST_COMPARABLE:
        return
    before, after = intervals.by_label(champion.answers), intervals.by_label(champion.candidate)
    for name in before:
        # Every class is another chance of a false alarm, so they share the allowance.
        _, high = intervals.paired_bounds(before[name], after[name], "accuracy", _CHANCE / len(before))
        if high < -rules.max_class_fall:
            old, new = (intervals.score(side[name], "accuracy") for side in (before, after))
            yield (
                f"its recall of {name} is {new:.0%} against {old:.0%} for version {champion.version} on "
                f"{len(before[name]):,} test images, and gate.max_class_fall allows {rules.max_class_fall:.0%}"
            )


def _doubts(answers: Sequence[Answer], champion: Rival) -> Iterator[str]:
    """What the gate cannot judge, and leaves to a person."""
    changes = champion.classes
    if changes.removed:
        yield f"it no longer knows {some(changes.removed)}"
    if changes.relabelled:
        yield f"most images have changed class: {some([f'{old} to {new}' for old, new in changes.relabelled.items()])}"
    if untested := sorted(set(changes.added) - {answer.label for answer in answers}):
        yield f"there is no test image of the new class {some(untested)}"
    if (count := len(champion.answers)) < LEAST_COMPARABLE:
        yield f"only {count} test images can be compared with version {champion.version}, not {LEAST_COMPARABLE}"


def _guessing(answers: Sequence[Answer], metric: Metric) -> float:
    counts = Counter(answer.label for answer in answers)
    return max(counts.values()) / len(answers) if metric == "accuracy" else 1 / len(counts)


def _against_guessing(answers: Sequence[Answer], metric: Metric) -> str:
    achieved, guessing = intervals.score(answers, metric), _guessing(answers, metric)
    return f"{achieved:.1%} against {guessing:.1%} for always guessing the commonest class"


def _scores(result: Comparison, note: str = "") -> str:
    return (
        f"it scores {result.candidate:.1%} against {result.champion:.1%} for version {result.version}{note} "
        f"on the same {result.images:,} test images"
    )
