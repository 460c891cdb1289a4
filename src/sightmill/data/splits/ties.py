"""Which images belong in one split."""

from collections import defaultdict
from collections.abc import Collection, Container, Iterable, Sequence
from typing import TypeVar

from scipy.cluster.hierarchy import DisjointSet

from sightmill.artifacts import Example

T = TypeVar("T", int, str)


class Ties:
    """Between digests. A tie is a group or a pair of duplicates."""

    def __init__(self, entries: Iterable[Example], near: Iterable[tuple[str, str]]) -> None:
        self.groups, self.pairs = groups_of(entries), sorted(near)
        self.members = [*self.groups, *(sorted(set(pair)) for pair in self.pairs)]
        self._of = defaultdict[str, list[int]](list)
        for number, digests in enumerate(self.members):
            for digest in digests:
                self._of[digest].append(number)

    def of(self, digest: str) -> list[int]:
        """Places in `members`."""
        return self._of.get(digest, [])

    def gather(self, digests: Collection[str]) -> list[list[str]]:
        """Those of the digests that have a tie, gathered by the ties among them."""
        ties = ([digest for digest in members if digest in digests] for members in self.members)
        return connected((tie[0], digest) for tie in ties for digest in tie)

    def touch(self, digests: Sequence[str], others: Container[str]) -> bool:
        """Whether one of the digests is among the others, or tied to one."""
        ties = {tie for digest in digests for tie in self.of(digest)}
        return any(d in others for d in digests) or any(d in others for tie in ties for d in self.members[tie])


def groups_of(entries: Iterable[Example]) -> list[list[str]]:
    """The digests of each group, in sorted order."""
    groups = defaultdict(set)
    for entry in entries:
        if entry.group is not None:
            groups[entry.group].add(entry.digest)
    return [sorted(groups[name]) for name in sorted(groups)]


def connected(pairs: Iterable[tuple[T, T]]) -> list[list[T]]:
    """In sorted order. A pair of one thing twice makes sure that it appears."""
    sets = DisjointSet()
    for a, b in pairs:
        sets.add(a)
        sets.add(b)
        sets.merge(a, b)
    return sorted(map(sorted, sets.subsets()))
