"""Find held-out images that training, or the choice of an epoch, has in effect seen."""

from collections.abc import Mapping, Sequence

from sightmill.artifacts import SPLITS, Entry, Leak


def find(placed: Sequence[tuple[Entry, str]], pictures: Mapping[str, str]) -> list[Leak]:
    """`pictures` maps the digests of near duplicates to one name for the picture that they show."""
    earliest: dict[tuple[str, str], tuple[str, str]] = {}
    leaks = []
    for entry, split in sorted(placed, key=lambda pair: (SPLITS.index(pair[1]), pair[0].path)):
        found = []
        for kind, name in (("exact", entry.digest), ("near", pictures.get(entry.digest)), ("group", entry.group)):
            if name is not None:
                other, other_split = earliest.setdefault((kind, name), (entry.path, split))
                if other_split != split:
                    found.append(Leak(kind, entry.path, split, other, other_split))  # type: ignore[arg-type]
        leaks += found[:1]
    return leaks
