"""Score a candidate and its rivals on today's images, for the gate."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain
from pathlib import Path

from sightmill.artifacts import Answer, ByClass, Card, Decision, Drift, Example, count_filed
from sightmill.core.params.schema import GateParams
from sightmill.evaluation import classes, gate, labelling
from sightmill.evaluation.confidence import tally
from sightmill.evaluation.scoring import score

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
    def __init__(self, export: Path, examples: Sequence[Example], images: Path, caches: Path) -> None:
        self._export, self._card, self._examples = export, Card.read(export), examples
        self._kind = labelling.of(self._card.multi_label)
        self._score = partial(score, images=images, caches=caches)
        self._tests = [example for example in self._examples if example.split == "test" and not example.leaked]

    def decide(
        self, champion: Champion | None, best: Champion | None, rules: GateParams, holds: Sequence[str]
    ) -> Decision:
        answers = self._score(self._export, self._tests)
        if champion and (before := self._other_kind(champion)):
            change = (
                f"version {champion.version} gives {before}, and this one gives {self._kind.description}, so their "
                "scores cannot be compared, and programs that read its answers may need changing"
            )
            champion, holds = None, [*holds, change]
        best = None if best and self._other_kind(best) else best
        rivals = [self._rival(model, answers) if model else None for model in (champion, best)]
        decision = gate.decide(answers, rivals[0], rivals[1], self._card.metric, rules, holds)
        return replace(decision, drift=self._drift(champion)) if champion else decision

    def _other_kind(self, model: Champion) -> str | None:
        """Its description, unless it is the candidate's."""
        multi_label = Card.read(model.export).multi_label
        return None if multi_label == self._card.multi_label else labelling.of(multi_label).description

    def _rival(self, model: Champion, candidate: Sequence[Answer]) -> gate.Rival:
        version, export = model.version, model.export
        card = Card.read(export)
        changes, learned = self._changes(card), set(chain(*card.seen.values()))
        seen, shared = learned.union(*self._card.seen.values()), set(changes.kept.values())
        fair = [n for n, e in enumerate(self._tests) if e.digest not in seen and self._kind.is_about(e.label, shared)]
        answers = self._renamed(export, [self._tests[n] for n in fair], changes)
        gone = learned - {example.digest for example in self._examples}
        paired = [self._kind.narrowed(candidate[n], shared) for n in fair]
        return gate.Rival(version, changes, answers, paired, model.accuracy, len(learned), len(gone))

    def _drift(self, champion: Champion) -> Drift | None:
        version, export, card = champion.version, champion.export, Card.read(champion.export)
        changes, tested = self._changes(card), set(chain(*champion.tested.values()))
        known, shared = tested.union(*card.seen.values()), set(changes.kept.values())
        new = sorted((e for e in self._examples if e.digest not in known), key=lambda example: example.digest)
        if not new:
            return None
        old_mix = Counter(changes.kept.get(name, name) for name, digests in card.seen.items() for _ in digests)
        new_mix = count_filed(example.label for example in new)
        old = [e for e in self._tests if e.digest in tested and self._kind.is_about(e.label, shared)]
        # A picked image was chosen for being hard, so it would look like drift.
        sample = [e for e in new if self._kind.is_about(e.label, shared) and not e.picked][:_DRIFT_SAMPLE]
        on_old, on_new = tally(self._renamed(export, old, changes)), tally(self._renamed(export, sample, changes, True))
        sizes = len(set(chain(*card.seen.values()))), len(new)
        return Drift(version, dict(old_mix), dict(new_mix), on_old, on_new, sizes)

    def _changes(self, card: Card) -> classes.ClassChanges:
        labels = {example.digest: example.label for example in self._examples}
        return classes.follow({name: card.seen[name] for name in card.classes}, labels, self._card.classes)

    def _renamed(
        self, export: Path, examples: Sequence[Example], changes: classes.ClassChanges, rough: bool = False
    ) -> list[Answer]:
        answers = self._score(export, examples, rough=rough)
        return [self._kind.renamed(answer, changes.kept) for answer in answers]
