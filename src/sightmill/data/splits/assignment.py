"""Assign images to splits: as the user gave them, else as the ledger has them, else with their relatives.

The images whose split Sightmill may choose are the *pool*: those with no split, and the training images,
out of which a missing validation or test split is made. Those that `pick` chose or `review` added are *picked*. They
are outside the pool, and go to training or nowhere.

An image leaves the ledger's split only where its group or its duplicates turn out to be in several. Look-alikes are a
guess, so they only steer new images: they move none, and leave none out.
"""

from collections import Counter, deque
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from scipy.cluster.hierarchy import DisjointSet

from sightmill.artifacts import SPLITS, Example, Label, Move, Skipped, filed_under
from sightmill.core.params.schema import SplitParams
from sightmill.data.splits.shares import Unit, fill, refill
from sightmill.data.splits.ties import Ties

TWO_LABELS = "the same file has another label too"
BRIDGE = "it is a duplicate of, or in a group with, images in two splits"
PICKED_LEAK = "it was picked for labelling, and is a duplicate of, or in a group with, an image that is held out"

_HELD_OUT = ("val", "test")
_FILLING_ORDER = ("train", "test", "val")
# Duplicates that join whole groups move no more than this many images. Beyond it, the held-out copy is left out.
_MOST_MOVED_BY_COPIES = 10
# Look-alikes join groups into units of at most this share of a class.
_LARGEST_JOINED = 0.05


@dataclass(frozen=True)
class Assignment:
    placed: list[Example]
    left_out: list[Skipped]
    # What the ledger should say from now on.
    ledger: dict[str, str]
    moved: list[Move]


def assign(
    entries: Sequence[Example],
    near: Iterable[tuple[str, str]],
    ledger: Mapping[str, str],
    shares: SplitParams,
    alike: Sequence[Sequence[str]] = (),
) -> Assignment:
    """A picked image's entry has no split. `alike` has the sets of look-alikes."""
    picked, first = {entry.digest for entry in entries if entry.picked}, dict[str, Label]()
    disputed = {entry.digest for entry in entries if first.setdefault(entry.digest, entry.label) != entry.label}
    # The user's own test split is scored whole, whatever is wrong with it.
    kept = [entry for entry in entries if entry.digest not in disputed or entry.split == "test"]
    given = sorted((entry for entry in kept if entry.split in _HELD_OUT), key=lambda e: SPLITS.index(str(e.split)))
    held_out = {entry.digest: str(entry.split) for entry in given}
    pool = {entry.digest: entry.label for entry in kept if entry.split not in _HELD_OUT and entry.digest not in picked}
    added = {entry.digest: entry.label for entry in kept if entry.digest in picked}
    marked_train = {entry.digest for entry in kept if entry.split == "train"}
    makeable = [split for split in _FILLING_ORDER if all(entry.split != split for entry in given)]
    # Where some rows have a split and some have none, those that say train mean it.
    for_train = makeable if len(marked_train) == len(pool) else ["train"]
    ties, labels = Ties(kept, near), pool | added

    def unit_of(digests: Sequence[str]) -> Unit:
        choices = for_train if marked_train.intersection(digests) else _FILLING_ORDER
        # A relative of a held-out image must not leak into a second held-out split.
        if picked.intersection(digests) or (held_out and ties.touch(digests, held_out)):
            choices = ["train"]
        return Unit(digests, [labels[digest] for digest in digests], choices)

    def placed() -> list[tuple[Label, str]]:
        return [(labels[d], split) for d, split in chosen.items()] + [(e.label, str(e.split)) for e in given]

    before = {d: ledger[d] for d in pool if ledger.get(d) in (makeable if d in marked_train else SPLITS)}
    before |= {d: "train" for d in added if ledger.get(d) == "train" and not ties.touch([d], held_out)}
    reunited, bridges = _reunite(before, ties)
    reasons = dict.fromkeys(bridges, BRIDGE)
    chosen = {digest: split for digest, split in (before | reunited).items() if digest not in bridges}
    # No held-out image gives way to a newly picked one, and a new relative of a picked one follows it into training.
    protected = held_out | {digest: split for digest, split in chosen.items() if split in _HELD_OUT}
    reasons |= {digest: PICKED_LEAK for digest in added if ties.touch([digest], protected)}
    chosen |= {digest: "train" for digest in added if digest not in reasons}
    new = pool.keys() - chosen.keys() - reasons.keys()
    reasons |= dict.fromkeys(_join_relatives(new, chosen, ties, held_out, marked_train), BRIDGE)

    free = new - chosen.keys() - reasons.keys()
    units = [unit_of(digests) for digests in (*ties.gather(free), *([d] for d in free if not ties.of(d)))]
    chosen |= _fill_with_look_alikes(units, alike, held_out | chosen, placed(), shares)
    # Last, so that new images, which no model has seen, are the first to make up what test and validation lost.
    if reunited:
        units = [unit_of(digests) for digests in ties.gather(chosen) if not reunited.keys().isdisjoint(digests)]
        chosen |= refill(units, chosen, before, placed(), shares)

    result = Assignment([], [], held_out | chosen, [])
    for entry in entries:
        if entry.digest in disputed and entry.split != "test":
            result.left_out.append(Skipped(entry.name, TWO_LABELS))
        elif entry.split in _HELD_OUT:
            result.placed.append(entry)
        elif entry.digest in reasons:
            result.left_out.append(Skipped(entry.name, reasons[entry.digest]))
        else:
            result.placed.append(replace(entry, split=(split := chosen[entry.digest])))
            if before.get(entry.digest, split) != split:
                result.moved.append(Move(entry.name, before[entry.digest], split, entry.group))
    return result


def _reunite(before: Mapping[str, str], ties: Ties) -> tuple[dict[str, str], set[str]]:
    """Relatives that were placed apart go to the earliest of their splits, since a model has seen them there.

    Returns their splits, and the held-out copies that are left out instead, since they would take large groups along.
    """
    divided = {d for group in ties.groups if len({before[d] for d in group if d in before}) > 1 for d in group}
    pairs = [(a, b) for a, b in ties.pairs if a in before and b in before and before[a] != before[b]]
    copies = {max(pair, key=lambda digest: SPLITS.index(before[digest])) for pair in pairs}
    reunited, bridges = dict[str, str](), set[str]()
    for digests in ties.gather(before) if divided or copies else ():
        earliest = min((before[digest] for digest in digests), key=SPLITS.index)
        later = [digest for digest in digests if before[digest] != earliest]
        if divided.isdisjoint(digests) and len(set(later) - copies) > _MOST_MOVED_BY_COPIES:
            bridges |= copies.intersection(digests)
        elif later:
            reunited |= dict.fromkeys(digests, earliest)
    return reunited, bridges


def _join_relatives(
    new: set[str], chosen: dict[str, str], ties: Ties, held_out: Mapping[str, str], marked_train: set[str]
) -> set[str]:
    """Add to `chosen` the new images that a tie puts in one split. Returns those that are tied to two."""
    made = [{chosen[d] for d in members if d in chosen} for members in ties.members]
    given = [{held_out[d] for d in members if d in held_out} for members in ties.members]
    bridges, queue = set(), deque(sorted(digest for digest in new if ties.of(digest) or digest in held_out))
    while queue:
        digest = queue.popleft()
        if digest in chosen or digest in bridges:
            continue
        splits = {split for tie in ties.of(digest) for split in made[tie]}
        # What the user put in train never follows a relative into a split of the user's. That is a leak, and reported.
        if digest not in marked_train:
            splits |= {split for tie in ties.of(digest) for split in given[tie]}
            splits |= {held_out[digest]} if digest in held_out else set()
        if len(splits) > 1:
            bridges.add(digest)
        elif splits:
            chosen[digest] = splits.pop()
            for tie in ties.of(digest):
                if not made[tie]:
                    made[tie].add(chosen[digest])
                    queue.extend(other for other in ties.members[tie] if other in new)
    return bridges


def _fill_with_look_alikes(
    units: Sequence[Unit],
    alike: Sequence[Sequence[str]],
    splits: Mapping[str, str],
    placed: Sequence[tuple[Label, str]],
    shares: SplitParams,
) -> dict[str, str]:
    """Look-alikes stay together, except in a class that would then be missing from a split."""
    labels = {digest: label for unit in units for digest, label in zip(unit.digests, unit.labels, strict=True)}
    sizes = Counter([*labels.values(), *(label for label, _ in placed)])
    wanted = {(name, split) for unit in units for name in unit.classes for split in unit.choices}
    while True:
        chosen = fill(_joined(units, alike, splits, sizes), placed, shares)
        present = {*placed, *((labels[digest], split) for digest, split in chosen.items())}
        missing = {name for name, _ in wanted - {(n, split) for label, split in present for n in filed_under(label)}}
        harmless = [s for s in alike if all(missing.isdisjoint(filed_under(labels[d])) for d in s if d in labels)]
        if len(harmless) == len(alike):
            return chosen
        alike = harmless


def _joined(
    units: Sequence[Unit], alike: Sequence[Sequence[str]], splits: Mapping[str, str], sizes: Mapping[Label, int]
) -> list[Unit]:
    """The units, joined where they look alike. One that looks like placed images goes to their earliest split."""
    number_of = {digest: number for number, unit in enumerate(units) for digest in unit.digests}
    joined, followed = DisjointSet(), dict[int, set[str]]()
    for digests in alike:
        numbers = sorted({number_of[digest] for digest in digests if digest in number_of})
        for number in numbers:
            joined.add(number)
            followed.setdefault(number, set()).update(splits[digest] for digest in digests if digest in splits)
        members = [units[n] for n in set[int]().union(*map(joined.subset, numbers))]
        # A few chance likenesses must not chain all the groups together.
        most = _LARGEST_JOINED * max((sizes[label] for unit in members for label in unit.labels), default=0)
        if sum(len(unit.digests) for unit in members) <= max(most, 2 * len(digests)):
            for number in numbers:
                joined.merge(numbers[0], number)
    result = [unit for number, unit in enumerate(units) if number not in followed]
    for subset in joined.subsets():
        members = sorted((units[number] for number in subset), key=lambda unit: unit.digests[0])
        choices = [split for split in _FILLING_ORDER if all(split in unit.choices for unit in members)]
        if earliest := min((split for n in subset for split in followed[n]), key=SPLITS.index, default=None):
            choices = [earliest if earliest in choices else "train"]
        result.append(Unit([d for u in members for d in u.digests], [x for u in members for x in u.labels], choices))
    return result
