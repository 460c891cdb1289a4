"""Choose splits for images that nothing ties to one, so that each class gets its shares."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sightmill.artifacts import Label, filed_under
from sightmill.core.params.schema import SplitParams


@dataclass(frozen=True, slots=True)
class Unit:
    """Images that must share a split: a group, some duplicates, or most often a single image."""

    digests: Sequence[str]
    labels: Sequence[Label]
    # The splits that it may go to, in the order in which a small class should fill them.
    choices: Sequence[str]

    @property
    def classes(self) -> list[str]:
        """Each once for every image that has it."""
        return [name for label in self.labels for name in filed_under(label)]


def fill(units: Sequence[Unit], placed: Iterable[tuple[Label, str]], shares: SplitParams) -> dict[str, str]:
    """A split for each digest. `placed` has the label and split of every image that has one already.

    An image with several labels goes where its rarest class needs it, and the rarest classes go first, which leaves
    the common ones their own images to make up the difference with (Sechidis et al., 2011).
    """
    counts = defaultdict[str, Counter[str]](Counter)
    for given, split in placed:
        for label in filed_under(given):
            counts[label][split] += 1
    totals = Counter(label for unit in units for label in unit.classes)
    totals.update({label: splits.total() for label, splits in counts.items()})
    waiting = Counter(label for unit in units for label in set(unit.classes))

    def rarest(label: Label) -> tuple[int, str]:
        return min((totals[name], name) for name in filed_under(label))

    def shortfall(label: str, split: str, choices: Sequence[str]) -> float:
        size = totals[label] - sum(count for other, count in counts[label].items() if other not in choices)
        held_out = {other: max(1, round(size * getattr(shares, other))) for other in choices if other != "train"}
        return (held_out.get(split, size - sum(held_out.values())) - counts[label][split]) / size

    def need(unit: Unit, split: str) -> tuple[bool, int, float]:
        # A class's last units go to the splits that still lack it, and it is trained on before all else.
        urgent = [
            label
            for label in set(unit.classes)
            if not counts[label][split] and waiting[label] <= sum(not counts[label][other] for other in unit.choices)
        ]
        short = sum(shortfall(rarest(label)[1], split, unit.choices) for label in unit.labels)
        return bool(urgent) and split == "train", len(urgent), 0 if urgent else round(short, 9)

    def turn(unit: Unit) -> tuple[object, ...]:
        """Large units first, so that small ones can make up the difference; then in hash order."""
        rarity = rarest(unit.labels[0]) if len(unit.digests) == 1 else ()
        return len(unit.choices), -len(unit.digests), rarity, unit.digests

    chosen: dict[str, str] = {}
    for unit in sorted(units, key=turn):
        split = max(unit.choices, key=lambda split: need(unit, split))
        chosen |= dict.fromkeys(unit.digests, split)
        waiting.subtract(set(unit.classes))
        for label in unit.classes:
            counts[label][split] += 1
    return chosen
