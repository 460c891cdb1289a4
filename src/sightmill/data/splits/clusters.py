"""Gather things that are linked, directly or through others."""

from collections.abc import Iterable
from typing import TypeVar

from scipy.cluster.hierarchy import DisjointSet

T = TypeVar("T", int, str)


def connected(pairs: Iterable[tuple[T, T]]) -> list[list[T]]:
    """In sorted order. A pair of one thing twice makes sure that it appears."""
    sets = DisjointSet()
    for a, b in pairs:
        sets.add(a)
        sets.add(b)
        sets.merge(a, b)
    return sorted(map(sorted, sets.subsets()))
