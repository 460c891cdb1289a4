"""Choose splits for images that nothing ties to one, so that each class gets its shares."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from sightmill.core.params.schema import SplitParams


@dataclass(frozen=True, slots=True)
class Unit:
    """Images that must share a split: a group, some duplicates, or most often a single image."""

    digests: Sequence[str]
    labels: Sequence[str]
    # The splits that it may go to, in the order in which a small class should fill them.
    choices: Sequence[str]


def fill(units: Sequence[Unit], placed: Iterable[tuple[str, str]], shares: SplitParams) -> dict[str, str]:
    """A split for each digest. `placed` has the label and split of every image that has one already."""
    counts = defaultdict[str, Counter[str]](Counter)
    for label, split in placed:
        counts[label][split] += 1
    totals = Counter(label for unit in units for label in unit.labels)
    totals.update({label: splits.total() for label, splits in counts.items()})
    waiting = Counter(label for unit in units for label in set(unit.labels))

    def shortfall(label: str, split: str, choices: Sequence[str]) -> float:
        size = totals[label] - sum(count for other, count in counts[label].items() if other not in choices)
        held_out = {other: max(1, round(size * getattr(shares, other))) for other in choices if other != "train"}
        return (held_out.get(split, size - sum(held_out.values())) - counts[label][split]) / size

    def need(unit: Unit, split: str) -> tuple[bool, int, float]:
        # A class's last units go to the splits that still lack it, and it is trained on before all else.
        urgent = [
            label
            for label in set(unit.labels)
            if not counts[label][split] and waiting[label] <= sum(not counts[label][other] for other in unit.choices)
        ]
        short = sum(shortfall(label, split, unit.choices) for label in unit.labels)
        return bool(urgent) and split == "train", len(urgent), 0 if urgent else round(short, 9)

    chosen: dict[str, str] = {}
    # Large units first, so that small ones can make up the difference; then in hash order.
    for unit in sorted(units, key=lambda unit: (len(unit.choices), -len(unit.digests), unit.digests)):
        split = max(unit.choices, key=lambda split: need(unit, split))
        chosen |= dict.fromkeys(unit.digests, split)
        waiting.subtract(set(unit.labels))
        for label in unit.labels:
            counts[label][split] += 1
    return chosen
