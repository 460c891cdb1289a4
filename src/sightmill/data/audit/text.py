"""The findings as lines for a terminal."""

from collections import Counter
from collections.abc import Iterator

from sightmill.artifacts import Findings, written
from sightmill.core.errors import some

_RELATION = {"exact": "is the same file as", "near": "is a near copy of", "group": "is in one group with"}


def sizes(findings: Findings) -> str:
    images = findings.images or {split: sum(counts.values()) for split, counts in findings.splits.items()}
    splits = ", ".join(f"{count:,} {split}" for split, count in images.items())
    kind = ", of which an image may have several" * findings.multi_label
    bare = f"; {findings.without_label:,} in all with none of the classes" * bool(findings.without_label)
    sets, shots = len(findings.look_alikes), sum(map(len, findings.look_alikes))
    alike = f"; {shots:,} images are in {sets:,} group{'s' * (sets > 1)} of look-alike shots" * bool(sets)
    others = len(findings.unlisted)
    unlisted = f"; the manifest does not list {others:,} other image{'s' * (others > 1)}" * bool(others)
    return f"{_good_only(findings) or f'{len(findings.classes):,} classes{kind}; {splits}{bare}'}{alike}{unlisted}"


def _good_only(findings: Findings) -> str | None:
    if (good := findings.good_label) is None:
        return None
    images = {split: counts.get(good, 0) for split, counts in findings.splits.items()}
    defects = {split: findings.images[split] - count for split, count in images.items()}
    unused = defects["train"] + defects["val"]
    return (
        f"Good only: {images['train'] + images['val']:,} images of {good} to learn from; {images['test']:,} more and "
        f"{defects['test']:,} defects to test on"
        + f"; {unused:,} defects outside the test split are not used"
        * bool(unused)
    )


def faults(findings: Findings, most: int) -> Iterator[str]:
    """Each kind of fault with its count, and up to `most` cases of it."""
    kinds = Counter(copies.kind for copies in findings.duplicates)
    leaks = Counter(leak.split for leak in findings.leaks)
    sections = {
        f"Skipped files: {len(findings.skipped):,}": [f"{file.path}: {file.reason}" for file in findings.skipped],
        f"Sets of duplicates: {kinds['exact']:,} exact, {kinds['near']:,} near": [
            some(copies.paths, 3, " = " if copies.kind == "exact" else " ~ ") for copies in findings.duplicates
        ],
        f"Pictures with two labels: {len(findings.conflicts):,}": [
            # One file for each label, so that the disagreement is never among those cut off.
            some([f"{path} ({written(label)})" for label, path in dict(zip(c.labels, c.paths, strict=True)).items()])
            for c in findings.conflicts
        ],
        f"Moved to another split, to keep relatives together and each split at its share: {len(findings.moved):,}": [
            f"{move.path}: from {move.before} to {move.split}" + (f", with group {move.group}" if move.group else "")
            for move in findings.moved
        ],
        f"Left out of every split: {len(findings.left_out):,}": [f"{f.path}: {f.reason}" for f in findings.left_out],
        f"Leaks between splits: {leaks['test']:,} test images, {leaks['val']:,} val images": [
            f"{leak.path} {_RELATION[leak.kind]} {leak.other} ({leak.other_split})" for leak in findings.leaks
        ],
    }
    for heading, cases in sections.items():
        if cases:
            yield heading
            yield from (f"  {case}" for case in cases[:most])
        if len(cases) > most:
            yield f"  and {len(cases) - most:,} more"
    yield from (f"Warning: {warning}" for warning in findings.warnings)
