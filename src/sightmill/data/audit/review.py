"""Read a dataset's images, split them, and say what is wrong. `check` and `convert` both do this."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from sightmill.artifacts import SPLITS, Copies, Example, Findings, Index, Skipped, Task, count_classes
from sightmill.core.params.schema import SplitParams
from sightmill.data import applying
from sightmill.data.audit import checks, duplicates
from sightmill.data.pixels import PixelCache
from sightmill.data.splits import assignment


@dataclass(frozen=True)
class Review:
    examples: list[Example]
    ledger: dict[str, str]
    findings: Findings


def review(
    index: Index, images: Path, pixels: PixelCache, ledger: Mapping[str, str], shares: SplitParams, max_skipped: float
) -> Review:
    decided = applying.apply(index)
    unreadable = pixels.fill(decided.files, images)
    readable = [entry for entry in decided.files if entry.digest not in unreadable]
    skipped = index.skipped + decided.lost
    skipped += [Skipped(e.path, unreadable[e.digest]) for e in decided.files if e.digest in unreadable]

    near = duplicates.near_pairs({entry.digest: entry.label for entry in readable}, pixels)
    assigned = assignment.assign(readable, near, ledger, shares, decided.picked)
    # An image that is left out no longer joins those on either side of it.
    used = {entry.digest for entry, _ in assigned.placed}
    leaked = checks.leaks(assigned.placed, _pictures(pair for pair in near if used.issuperset(pair)))
    places = {(leak.path, leak.split) for leak in leaked}
    examples = [
        Example(e.path, e.digest, e.label, split, e.group, (e.path, split) in places, e.digest in decided.picked)
        for e, split in assigned.placed
    ]

    classes = count_classes(entry.label for entry in readable)
    splits = {split: count_classes(e.label for e in examples if e.split == split) for split in SPLITS}
    copies = _copies(readable, _pictures(near))
    warnings = [
        *index.warnings,
        *decided.warnings,
        *checks.similar_names(classes),
        *checks.missing_classes(count_classes(entry.label for entry in decided.files), splits, decided.only_picked),
        *checks.unused_bits(readable, images, pixels.image.bits),
        *checks.unused_channel(readable, images),
    ]
    left_out, conflicts = (
        assigned.left_out + decided.left_out,
        [files for files in copies if len(set(files.labels)) > 1],
    )
    warnings += checks.copies_in_two_classes(conflicts)
    groups = {entry.group for entry in readable if entry.group}
    errors = [*checks.too_many_skipped(skipped, len(readable), max_skipped), *checks.too_few(splits, left_out, groups)]
    skipped += index.unlabelled
    sizes = {split: sum(example.split == split for example in examples) for split in SPLITS}
    faults = skipped, left_out, copies, conflicts, leaked, warnings, errors
    findings = Findings(
        classes, splits, *faults, index.task is Task.SEVERAL_LABELS, sizes, sum(not e.label for e in examples)
    )
    return Review(examples, assigned.ledger, findings)


def _pictures(near: Iterable[tuple[str, str]]) -> dict[str, str]:
    return {digest: digests[0] for digests in assignment.connected(near) for digest in digests}


def _copies(entries: Sequence[Example], pictures: Mapping[str, str]) -> list[Copies]:
    by_picture = defaultdict(list)
    for entry in entries:
        by_picture[pictures.get(entry.digest, entry.digest)].append(entry)
    return [
        Copies("near" if picture in pictures else "exact", [e.path for e in files], [e.label for e in files])
        for picture, files in by_picture.items()
        if len(files) > 1
    ]
