"""Score a candidate and its rivals on today's images, for the gate."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from sightmill.artifacts import (
    ANOMALY,
    NO_CLASS,
    Answer,
    ByClass,
    Card,
    ClassChanges,
    Drift,
    Example,
    Examples,
    Label,
    Ruling,
    Task,
    classes_by_image,
    classes_in,
    count_filed,
)
from sightmill.core.params.schema import GateParams
from sightmill.evaluation import alarm_gate, gate, selective, task
from sightmill.evaluation.metrics import tally

# The champion is asked about this many of the new images at most.
_DRIFT_SAMPLE = 500


@dataclass(frozen=True)
class Champion:
    """A present or past one."""

    version: int
    export: Path
    # The test images that it was last scored on.
    tested: ByClass
    # When it became champion.
    accuracy: float | None


class ChampionComparison:
    def __init__(self, export: Path, dataset: Examples, score: Callable[..., list[Answer]]) -> None:
        """`score` gives an export's answers for some examples. With `rough`, their last digits do not matter."""
        self._export, self._card, self._examples = export, Card.read(export), dataset.examples
        self._kind = task.of(self._card.task)
        self._score, self._dataset = score, dataset
        self._tests = [example for example in dataset.tests(self._card.inherited) if not example.leaked]

    def decide(
        self, champion: Champion | None, best: Champion | None, rules: GateParams, holds: Sequence[str]
    ) -> Ruling:
        answers = self._score(self._export, self._tests)
        holds = [*holds, *filter(None, [selective.refutation(answers, self._card.max_error)])]
        before = Card.read(champion.export) if champion else self._card
        good = self._card.good_label or before.good_label
        if champion and (before.task, before.good_label) != (self._card.task, self._card.good_label):
            is_comparable = good is not None and all(_tells(card, good) for card in (before, self._card))
            change = (
                f"version {champion.version} gives {_gives(before)}, and this one gives {_gives(self._card)}, so "
                f"{'' if is_comparable else 'their scores cannot be compared, and '}"
                "programs that read its answers may need changing"
            )
            champion, holds = champion if is_comparable else None, [*holds, change]
        past = Card.read(best.export) if best else None
        best = best if past and (past.task, past.good_label) == (self._card.task, self._card.good_label) else None
        if good is None:
            rivals = [self._rival(model, answers) if model else None for model in (champion, best)]
            ruling = gate.decide(answers, rivals[0], rivals[1], self._card.metric, rules, holds, self._dataset.order)
        else:
            ruling = self._on_good_or_not(answers, champion, best, good, rules, holds)
        return replace(ruling, drift=self._drift(champion)) if champion and before.task == self._card.task else ruling

    def _on_good_or_not(
        self,
        answers: Sequence[Answer],
        champion: Champion | None,
        best: Champion | None,
        good: str,
        rules: GateParams,
        holds: Sequence[str],
    ) -> Ruling:
        if alarm := self._card.alarm:
            own = alarm_gate.alone(answers, alarm, rules, holds)
        else:
            # The best past champion is a classifier too, and is compared as one.
            past, best = self._rival(best, answers) if best else None, None
            own = gate.decide(answers, None, past, self._card.metric, rules, holds, self._dataset.order)
        rivals = [self._rival_on_good_or_not(model, answers, good) if model else None for model in (champion, best)]
        return alarm_gate.against(own, rivals[0], rivals[1], alarm.false_alarms if alarm else 0, rules)

    def _rival_on_good_or_not(self, model: Champion, candidate: Sequence[Answer], good: str) -> gate.Rival:
        card = Card.read(model.export)
        seen = self._dataset.given_away_by(card.exposed_to | self._card.exposed_to)
        fair = [number for number, example in enumerate(self._tests) if example.digest not in seen]
        examples = [self._tests[number].good_or_not(good) for number in fair]
        old, new = (
            [
                replace(a, label=e.label, cells=e.cells, predicted=good if a.predicted == good else ANOMALY)
                for a, e in zip(side, examples, strict=True)
            ]
            for side in (self._score(model.export, examples), [candidate[number] for number in fair])
        )
        # A classifier's defects are no part of a good-only dataset, and have not gone.
        learned = set(card.seen[good])
        gone, same = learned - {example.digest for example in self._examples}, ClassChanges({}, [], [], {})
        return gate.Rival(model.version, same, old, new, None, len(learned), len(gone), len(self._tests) - len(fair))

    def _rival(self, model: Champion, candidate: Sequence[Answer]) -> gate.Rival:
        version, export = model.version, model.export
        card = Card.read(export)
        changes, learned = self._changes(card), card.learned
        seen, shared = self._dataset.given_away_by(card.exposed_to | self._card.exposed_to), set(changes.kept.values())
        fair = [n for n, e in enumerate(self._tests) if e.digest not in seen and self._kind.is_about(e.label, shared)]
        answers = self._renamed(export, [self._tests[n] for n in fair], changes)
        gone = learned - {example.digest for example in self._examples}
        paired = [self._kind.narrowed(candidate[n], shared) for n in fair]
        unfair = sum(example.split == "test" and example.digest in seen for example in self._examples)
        return gate.Rival(version, changes, answers, paired, model.accuracy, len(learned), len(gone), unfair)

    def _drift(self, champion: Champion) -> Drift | None:
        version, export, card = champion.version, champion.export, Card.read(champion.export)
        changes, tested = self._changes(card), set(chain(*champion.tested.values()))
        known, shared = tested.union(*card.seen.values()), set(changes.kept.values())
        new = sorted((e for e in self._examples if e.digest not in known), key=lambda example: example.digest)
        # Defects are not learned, so they are in neither mix.
        new = [example for example in new if card.good_label in (None, example.label)]
        if not new:
            return None
        old_mix = Counter(changes.kept.get(name, name) for name, digests in card.seen.items() for _ in digests)
        new_mix = count_filed(example.label for example in new)
        old = [e for e in self._tests if e.digest in tested and self._kind.is_about(e.label, shared)]
        # A picked image was chosen for being hard, so it would look like drift.
        sample = [e for e in new if self._kind.is_about(e.label, shared) and not e.picked][:_DRIFT_SAMPLE]
        on_old, on_new = tally(self._renamed(export, old, changes)), tally(self._renamed(export, sample, changes, True))
        sizes = len(card.learned), len(new)
        return Drift(version, dict(old_mix), dict(new_mix), on_old, on_new, sizes)

    def _changes(self, card: Card) -> ClassChanges:
        labels = {example.digest: example.label for example in self._examples}
        return follow_classes({name: card.seen.get(name, []) for name in card.classes}, labels, self._card.classes)

    def _renamed(
        self, export: Path, examples: Sequence[Example], changes: ClassChanges, rough: bool = False
    ) -> list[Answer]:
        answers = self._score(export, examples, rough=rough)
        return [self._kind.renamed(answer, changes.kept) for answer in answers]


def _tells(card: Card, good: str) -> bool:
    """Whether it says of each image that it has this label, or that it has not."""
    return card.good_label == good or (card.task is Task.ONE_LABEL and good in card.classes)


def _gives(card: Card) -> str:
    return f"{card.good_label} or {ANOMALY}" if card.good_label else f"{card.task} an image"


def follow_classes(
    before: Mapping[str, Sequence[str]], labels: Mapping[str, Label], classes: Sequence[str]
) -> ClassChanges:
    """`before` is the earlier model's images by class, and `labels` is each image's label today."""
    kept, removed, relabelled, then = {}, [], {}, classes_by_image(before)
    for old in sorted(before.keys() - {NO_CLASS}):
        now = [(digest, classes_in(labels.get(digest, ()))) for digest in before[old]]
        # A class that an image has had all along is no heir, however often the two go together.
        gained = Counter(
            name for digest, names in now if old not in names for name in names if name not in then[digest]
        )
        heir = next((new for new, count in gained.most_common(1) if new in classes and 2 * count > len(now)), None)
        if old in classes:
            kept[old] = old
            if heir:
                relabelled[old] = heir
        elif heir:
            kept[old] = heir
        else:
            removed.append(old)
    return ClassChanges(kept, sorted(set(classes) - set(kept.values())), removed, relabelled)
