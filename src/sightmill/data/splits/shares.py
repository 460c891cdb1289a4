"""Give each class its share of each split."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from sightmill.artifacts import SPLITS, Label, filed_under
from sightmill.core.params.schema import SplitParams

# A class may lack this much of its share, or one image, before images that were learned from make it up.
_TOLERATED = 0.1

# The label and split of every image that has a split.
Placed = Iterable[tuple[Label, str]]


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


def fill(units: Sequence[Unit], placed: Placed, shares: SplitParams) -> dict[str, str]:
    """A split for each digest of the units, which have none yet.

    An image with several labels goes where its rarest class needs it, and the rarest classes go first, which leaves
    the common ones their own images to make up the difference with (Sechidis et al., 2011).
    """
    counts = _count(placed)
    totals = Counter(label for unit in units for label in unit.classes)
    totals.update({label: splits.total() for label, splits in counts.items()})
    waiting = Counter(label for unit in units for label in set(unit.classes))

    def rarest(label: Label) -> tuple[int, str]:
        return min((totals[name], name) for name in filed_under(label))

    def best(unit: Unit, classes: set[str]) -> str:
        short = dict.fromkeys(unit.choices, 0.0)
        for _, name in map(rarest, unit.labels):
            wanted = _wanted(totals[name], counts[name], unit.choices, shares)
            for split in short:
                short[split] += (wanted[split] - counts[name][split]) / sum(wanted.values())
        # A class's last units go to the splits that still lack it, and it is trained on before all else.
        last = [name for name in classes if waiting[name] <= sum(not counts[name][split] for split in unit.choices)]

        def need(split: str) -> tuple[bool, int, float]:
            urgent = sum(not counts[name][split] for name in last)
            return bool(urgent) and split == "train", urgent, 0 if urgent else round(short[split], 9)

        return max(unit.choices, key=need)

    def turn(unit: Unit) -> tuple[object, ...]:
        """Large units first, so that small ones can make up the difference; then in hash order."""
        rarity = rarest(unit.labels[0]) if len(unit.digests) == 1 else ()
        return len(unit.choices), -len(unit.digests), rarity, unit.digests

    chosen: dict[str, str] = {}
    for unit in sorted(units, key=turn):
        classes = unit.classes
        split = best(unit, set(classes)) if len(unit.choices) > 1 else unit.choices[0]
        chosen |= dict.fromkeys(unit.digests, split)
        for name in set(classes):
            waiting[name] -= 1
        for name in classes:
            counts[name][split] += 1
    return chosen


def refill(
    units: Sequence[Unit], now: Mapping[str, str], before: Mapping[str, str], placed: Placed, shares: SplitParams
) -> dict[str, str]:
    """Another split for those of the units that test, and then validation, need in order to have their shares again.

    The units are among `placed`, each in the split that `now` gives its digests. `before` has the splits that earlier
    models had, and each split takes first the units of which those saw least.
    """
    counts, moved = _count(placed), dict[str, str]()
    sizes = {unit.digests[0]: Counter(unit.classes) for unit in units}

    def place(unit: Unit) -> str:
        return moved.get(unit.digests[0], now[unit.digests[0]])

    def lack(name: str, split: str, unit: Unit) -> int:
        return _wanted(counts[name].total(), counts[name], unit.choices, shares)[split] - counts[name][split]

    def move(unit: Unit, split: str) -> None:
        source, size = place(unit), sizes[unit.digests[0]]
        if source != "train" or all(counts[name]["train"] > count for name, count in size.items()):
            moved.update(dict.fromkeys(unit.digests, split))
            for name, count in size.items():
                counts[name].update({source: -count, split: count})

    def seen(unit: Unit, split: str) -> tuple[object, ...]:
        had = Counter(before.get(digest) for digest in unit.digests)
        earlier = sum(had[other] for other in SPLITS[: SPLITS.index(split)])
        return earlier / len(unit.digests), (had["train"] - had[split]) / len(unit.digests), unit.digests

    for split in ("test", "val"):
        able = [unit for unit in units if split in unit.choices and SPLITS.index(place(unit)) < SPLITS.index(split)]
        able.sort(key=lambda unit: seen(unit, split))
        lacking = {name: lack(name, split, unit) for unit in able for name in unit.classes}
        short = {name for name, n in lacking.items() if n > max(1, _TOLERATED * (n + counts[name][split]))}
        for unit in able:
            gaps = [(lack(name, split, unit), count) for name, count in sizes[unit.digests[0]].items()]
            if short.intersection(unit.classes) and sum(abs(gap) - abs(gap - count) for gap, count in gaps) > 0:
                move(unit, split)
        # Where every unit is too large for a class's share, too many images are better than none.
        for unit in sorted(able, key=lambda unit: len(unit.digests)):
            if place(unit) != split and not all(counts[name][split] for name in unit.classes):
                move(unit, split)
    return moved


def _count(placed: Placed) -> defaultdict[str, Counter[str]]:
    counts = defaultdict[str, Counter[str]](Counter)
    for (label, split), count in Counter(placed).items():
        for name in filed_under(label):
            counts[name][split] += count
    return counts


def _wanted(total: int, counts: Mapping[str, int], choices: Sequence[str], shares: SplitParams) -> dict[str, int]:
    """How many of a class's images each split should have, of those that are in no split but these."""
    size = total - sum(count for split, count in counts.items() if split not in choices)
    held_out = {split: max(1, round(size * getattr(shares, split))) for split in choices if split != "train"}
    return held_out | {"train": size - sum(held_out.values())}
