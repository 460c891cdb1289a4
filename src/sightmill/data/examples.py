"""The table of examples. Whatever needs an image's label, split or group asks here, so no two commands disagree.

source -> new names -> decisions, picks and exclusions -> groups and splits -> examples
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from sightmill.artifacts import SPLITS, Copies, Example, Examples, Findings, Index, Skipped, Task, count_classes
from sightmill.core.params.schema import SplitParams
from sightmill.data import labels, renaming
from sightmill.data.audit import checks, depth, duplicates, look_alikes
from sightmill.data.audit.thumbnails import Thumbnails
from sightmill.data.pixels import PixelCache
from sightmill.data.sources.listing import UNLISTED
from sightmill.data.splits import assignment, ties


@dataclass(frozen=True)
class Table:
    # Each has its split.
    examples: list[Example]
    # The files that are unreadable or left out, for which the findings have the reason, and those that are excluded.
    unused: list[Example]
    excluded: list[Example]
    findings: Findings
    # What the ledger should say from now on.
    ledger: dict[str, str]
    # What it was made from, under the new names. The paths start from `images`, and every example is in `pixels`.
    index: Index
    images: Path
    pixels: PixelCache
    # As in `Examples`.
    relatives: list[list[str]]
    unlearned: int
    # For each old name in data.rename_labels that nothing has, the error that is among the findings.
    unmatched: dict[str, str]

    def for_a_run(self) -> Examples:
        """Good only, a defect is tested on or not used at all."""
        good, checked = self.index.good_label, [d.digest for d in self.index.reviewed.decisions if d.checked]
        used = [e.good_or_not(good) for e in self.examples if good in (None, e.label) or e.split == "test"]
        return Examples(used, checked, self.relatives, good, self.unlearned, self.index.reviewed.order)


def assemble(
    index: Index, images: Path, pixels: PixelCache, ledger: Mapping[str, str], shares: SplitParams, max_skipped: float
) -> Table:
    unmatched, index = renaming.unmatched(index), renaming.of_index(index)
    labelled = labels.apply(index)
    unreadable = pixels.fill(labelled.files, images)
    readable = [entry for entry in labelled.files if entry.digest not in unreadable]
    label_of = {entry.digest: entry.label for entry in readable}
    thumbnails = Thumbnails(label_of, pixels)
    near, alike = duplicates.near_pairs(label_of, thumbnails), look_alikes.find(label_of, thumbnails)
    good = index.good_label
    defects = {entry.digest for entry in readable if good not in (None, entry.label)}
    spare = _spare_defects(readable, good)
    assigned = assignment.assign([e for e in readable if e.digest not in spare], near, ledger, shares, alike)

    # An image that is left out no longer joins those on either side of it.
    used = {example.digest for example in assigned.placed}
    learnable = [example for example in assigned.placed if example.digest not in defects]
    leaks = checks.leaks(learnable, _pictures(pair for pair in near if used.issuperset(pair)))
    leaking = {(leak.path, leak.split) for leak in leaks}
    examples = [replace(e, leaked=True) if (e.name, e.split) in leaking else e for e in assigned.placed]
    unlearned = len(defects - {e.digest for e in examples if e.split == "test"}) - round(shares.test * len(spare))
    examples += [replace(entry, split="test") for entry in readable if entry.digest in spare]

    classes = count_classes(entry.label for entry in readable)
    splits = {split: count_classes(e.label for e in examples if e.split == split) for split in SPLITS}
    pictures, path_of = _pictures(near), {entry.digest: entry.name for entry in reversed(readable)}
    copies = _copies(readable, pictures)
    shots = [digests for digests in alike if len({pictures.get(digest, digest) for digest in digests}) > 1]
    conflicts = [files for files in copies if len(set(files.labels)) > 1]
    left_out = assigned.left_out + [Skipped(entry.name, reason) for entry, reason in labelled.left_out.items()]
    skipped = index.skipped + labelled.lost
    skipped += [Skipped(e.name, unreadable[e.digest]) for e in labelled.files if e.digest in unreadable]
    dim, black = depth.unused_bits(readable, images, pixels.image.bits)
    groups_named = {entry.group for entry in readable if entry.group}
    findings = Findings(
        classes=classes,
        splits=splits,
        skipped=skipped + [file for file in index.unlabelled if not file.reason.startswith(UNLISTED)],
        left_out=left_out,
        duplicates=copies,
        conflicts=conflicts,
        leaks=leaks,
        warnings=[
            *index.warnings,
            *labels.warnings(index, labelled),
            *checks.similar_names(classes),
            *(() if good else checks.missing_classes(labelled.files, splits)),
            *dim,
            *depth.unused_channel(readable, images),
            *checks.copies_in_two_classes(conflicts),
        ],
        errors=[
            *unmatched.values(),
            *checks.ungraded(index.reviewed.order, classes, index.task),
            *checks.too_many_skipped(skipped, len(readable), max_skipped),
            *black,
            *checks.too_few(splits, left_out, groups_named, good, is_from_review=not index.files),
        ],
        multi_label=index.task is Task.SEVERAL_LABELS,
        images={split: sum(example.split == split for example in examples) for split in SPLITS},
        without_label=sum(not example.label for example in examples),
        moved=assigned.moved,
        look_alikes=sorted(sorted(path_of[digest] for digest in digests) for digests in shots),
        good_label=good,
        unlisted=[file.path for file in index.unlabelled if file.reason.startswith(UNLISTED)],
    )
    paths = {example.path for example in examples}
    unused = [replace(e, split=None) for e in (*labelled.files, *labelled.left_out) if e.path not in paths]
    groups = ties.groups_of((*examples, *unused, *labelled.excluded))
    # Learning from a good image gives nothing away about a defect that looks like it.
    sets = ([d for d in s if (d in defects) == bad] for s in (*groups, *ties.connected(near), *shots) for bad in (0, 1))
    relatives = sorted(digests for digests in sets if len(digests) > 1)
    families = ties.connected(pair for digests in relatives for pair in pairwise(digests))
    units = {digest: digests[0] for digests in families for digest in digests}
    examples = [replace(e, unit=units[e.digest]) if e.digest in units else e for e in examples]
    rest = index, images, pixels, relatives, unlearned, unmatched
    return Table(examples, unused, labelled.excluded, findings, assigned.ledger, *rest)


def _spare_defects(entries: Sequence[Example], good: str | None) -> set[str]:
    """Good only, no defect is learned from. So unless the user has made a test split, they can all be tested on."""
    if good is None or any(entry.split == "test" and entry.label == good for entry in entries):
        return set()
    return {e.digest for e in entries if not e.picked} - {entry.digest for entry in entries if entry.label == good}


def _pictures(near: Iterable[tuple[str, str]]) -> dict[str, str]:
    return {digest: digests[0] for digests in ties.connected(near) for digest in digests}


def _copies(entries: Sequence[Example], pictures: Mapping[str, str]) -> list[Copies]:
    by_picture = defaultdict(list)
    for entry in entries:
        by_picture[pictures.get(entry.digest, entry.digest)].append(entry)
    return [
        Copies("near" if picture in pictures else "exact", [e.name for e in files], [e.label for e in files])
        for picture, files in by_picture.items()
        if len(files) > 1
    ]
