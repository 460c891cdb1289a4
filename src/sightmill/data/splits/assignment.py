"""Assign images to splits: as the user gave them, else as the ledger has them, else with their relatives.

The images whose split Sightmill may choose are the *pool*: those with no split, and the training images,
out of which a missing validation or test split is made. Those that `pick` chose or `review` added are *picked*. They
are outside the pool, and go to training or nowhere.
"""

from collections import Counter, defaultdict, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from scipy.cluster.hierarchy import DisjointSet

from sightmill.artifacts import SPLITS, Example, Label, Skipped, filed_under
from sightmill.core.params.schema import SplitParams

TWO_LABELS = "the same file has another label too"
BRIDGE = "it is a duplicate of, or in a group with, images in two splits"
STRADDLE = "an earlier run held it out, and its duplicate or group is now in an earlier split"
PICKED_LEAK = "it was picked for labelling, and is a duplicate of, or in a group with, an image that is held out"

_HELD_OUT = ("val", "test")
_FILLING_ORDER = ("train", "test", "val")
T = TypeVar("T", int, str)


@dataclass(frozen=True)
class Assignment:
    placed: list[Example]
    left_out: list[Skipped]
    # What the ledger should say from now on.
    ledger: dict[str, str]


@dataclass(frozen=True, slots=True)
class _Unit:
    """Images that must share a split: a group, some duplicates, or most often a single image."""

    digests: Sequence[str]
    labels: Sequence[Label]
    # The splits that it may go to, in the order in which a small class should fill them.
    choices: Sequence[str]

    @property
    def classes(self) -> list[str]:
        """Each once for every image that has it."""
        return [name for label in self.labels for name in filed_under(label)]


def assign(
    entries: Sequence[Example], near: Iterable[tuple[str, str]], ledger: Mapping[str, str], shares: SplitParams
) -> Assignment:
    """A picked image's entry has no split."""
    picked, first = {entry.digest for entry in entries if entry.picked}, dict[str, Label]()
    disputed = {entry.digest for entry in entries if first.setdefault(entry.digest, entry.label) != entry.label}
    # The user's own test split is scored whole, whatever is wrong with it.
    kept = [entry for entry in entries if entry.digest not in disputed or entry.split == "test"]
    given = sorted((entry for entry in kept if entry.split in _HELD_OUT), key=lambda e: SPLITS.index(str(e.split)))
    held_out = {entry.digest: str(entry.split) for entry in given}
    pool = {entry.digest: entry.label for entry in kept if entry.split not in _HELD_OUT and entry.digest not in picked}
    marked_train = {entry.digest for entry in kept if entry.split == "train"}
    makeable = [split for split in _FILLING_ORDER if all(entry.split != split for entry in given)]
    links = _links(kept, near)

    chosen = {d: ledger[d] for d in pool if ledger.get(d) in (makeable if d in marked_train else SPLITS)}
    reasons = dict.fromkeys(_straddling(chosen, links), STRADDLE)
    chosen = {digest: split for digest, split in chosen.items() if digest not in reasons}
    # No held-out image gives way to a picked one, and a new relative of a picked one follows it into training.
    protected = held_out | {digest: split for digest, split in chosen.items() if split in _HELD_OUT}
    added = {entry.digest: entry.label for entry in kept if entry.digest in picked}
    reasons |= {digest: PICKED_LEAK for digest in added if _touches([digest], links, protected)}
    chosen |= {digest: "train" for digest in added if digest not in reasons}
    new = pool.keys() - chosen.keys() - reasons.keys()
    reasons |= dict.fromkeys(_join_relatives(new, chosen, links, held_out, marked_train), BRIDGE)

    # Where some rows have a split and some have none, those that say train mean it.
    for_train = makeable if len(marked_train) == len(pool) else ["train"]
    units = []
    for digests in _related(new - chosen.keys() - reasons.keys(), links):
        choices = for_train if marked_train.intersection(digests) else _FILLING_ORDER
        # A relative of a held-out image must not leak into a second held-out split.
        if _touches(digests, links, held_out):
            choices = ["train"]
        units.append(_Unit(digests, [pool[digest] for digest in digests], choices))
    labels = pool | added
    placed = [(labels[d], split) for d, split in chosen.items()] + [(e.label, str(e.split)) for e in given]
    chosen |= _fill(units, placed, shares)

    result = Assignment([], [], held_out | chosen)
    for entry in entries:
        if entry.digest in disputed and entry.split != "test":
            result.left_out.append(Skipped(entry.path, TWO_LABELS))
        elif entry.split in _HELD_OUT:
            result.placed.append(entry)
        elif entry.digest in reasons:
            result.left_out.append(Skipped(entry.path, reasons[entry.digest]))
        else:
            result.placed.append(replace(entry, split=chosen[entry.digest]))
    return result


class _Links:
    """Ties between digests. A tie is a group or a pair of duplicates, and its images belong in one split."""

    def __init__(self, ties: Iterable[Iterable[str]]) -> None:
        self.members = [sorted(set(tie)) for tie in ties]
        self._of = defaultdict[str, list[int]](list)
        for number, digests in enumerate(self.members):
            for digest in digests:
                self._of[digest].append(number)

    def of(self, digest: str) -> list[int]:
        return self._of.get(digest, [])


def _links(entries: Sequence[Example], near: Iterable[tuple[str, str]]) -> _Links:
    groups = defaultdict(list)
    for entry in entries:
        if entry.group is not None:
            groups[entry.group].append(entry.digest)
    return _Links([*(groups[name] for name in sorted(groups)), *sorted(near)])


def _related(digests: set[str], links: _Links) -> list[list[str]]:
    """The digests, gathered by the ties among them."""
    ties = ([digest for digest in members if digest in digests] for members in links.members)
    tied = connected((tie[0], digest) for tie in ties for digest in tie)
    return tied + [[digest] for digest in digests if not links.of(digest)]


def _touches(digests: Sequence[str], links: _Links, others: Mapping[str, str]) -> bool:
    ties = {tie for digest in digests for tie in links.of(digest)}
    return any(d in others for d in digests) or any(d in others for tie in ties for d in links.members[tie])


def _straddling(chosen: Mapping[str, str], links: _Links) -> set[str]:
    """Images that were placed apart and have since been tied. None may move, so the held-out ones must go."""
    found = set()
    for members in links.members:
        ranks = {digest: SPLITS.index(chosen[digest]) for digest in members if digest in chosen}
        earliest = min(ranks.values(), default=0)
        found |= {digest for digest, rank in ranks.items() if rank > earliest}
    return found


def _join_relatives(
    new: set[str], chosen: dict[str, str], links: _Links, held_out: Mapping[str, str], marked_train: set[str]
) -> set[str]:
    """Add to `chosen` the new images that a tie puts in one split. Returns those that are tied to two."""
    made = [{chosen[d] for d in members if d in chosen} for members in links.members]
    given = [{held_out[d] for d in members if d in held_out} for members in links.members]
    bridges, queue = set(), deque(sorted(digest for digest in new if links.of(digest) or digest in held_out))
    while queue:
        digest = queue.popleft()
        if digest in chosen or digest in bridges:
            continue
        splits = {split for tie in links.of(digest) for split in made[tie]}
        # What the user put in train never follows a relative into a split of the user's. That is a leak, and reported.
        if digest not in marked_train:
            splits |= {split for tie in links.of(digest) for split in given[tie]}
            splits |= {held_out[digest]} if digest in held_out else set()
        if len(splits) > 1:
            bridges.add(digest)
        elif splits:
            chosen[digest] = splits.pop()
            for tie in links.of(digest):
                if not made[tie]:
                    made[tie].add(chosen[digest])
                    queue.extend(other for other in links.members[tie] if other in new)
    return bridges


def _fill(units: Sequence[_Unit], placed: Iterable[tuple[Label, str]], shares: SplitParams) -> dict[str, str]:
    """A split for each digest that nothing ties to one, so that each class gets its shares.

    `placed` has the label and split of every image that has one already.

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

    def need(unit: _Unit, split: str) -> tuple[bool, int, float]:
        # A class's last units go to the splits that still lack it, and it is trained on before all else.
        urgent = [
            label
            for label in set(unit.classes)
            if not counts[label][split] and waiting[label] <= sum(not counts[label][other] for other in unit.choices)
        ]
        short = sum(shortfall(rarest(label)[1], split, unit.choices) for label in unit.labels)
        return bool(urgent) and split == "train", len(urgent), 0 if urgent else round(short, 9)

    def turn(unit: _Unit) -> tuple[object, ...]:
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


def connected(pairs: Iterable[tuple[T, T]]) -> list[list[T]]:
    """In sorted order. A pair of one thing twice makes sure that it appears."""
    sets = DisjointSet()
    for a, b in pairs:
        sets.add(a)
        sets.add(b)
        sets.merge(a, b)
    return sorted(map(sorted, sets.subsets()))
