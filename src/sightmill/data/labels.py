"""Each image's label: the source's, unless a decision replaces it, and none if data.exclude_labels has it.

The index keeps the source's own labels, so that a change to them is seen.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace

from sightmill.artifacts import Decision, Example, Index, Label, Skipped, Task, classes_in, count_classes, written
from sightmill.core.errors import some
from sightmill.data.renaming import nearest

LEFT_OUT = "it was left out in `sightmill review`"
_NOT_ONE = "it was given several labels, or none, in `sightmill review`, and the source now has one label an image"


@dataclass(frozen=True)
class Labelled:
    # A picked one has lost any split that the source gave it.
    files: list[Example]
    # Those that a decision takes away, with the reason, and those that data.exclude_labels does.
    left_out: dict[Example, str]
    excluded: list[Example]
    # Picked images of which there is no copy.
    lost: list[Skipped]


def apply(index: Index) -> Labelled:
    reviewed, in_source = index.reviewed, {entry.digest for entry in index.files}
    decisions = {decision.digest: decision for decision in reviewed.decisions}
    picked = {digest for digest, decision in decisions.items() if decision.picked and not decision.split}
    picked.update(reviewed.picks)
    files, left_out = [], {}
    # Where the source has come to have a picked image too, the source's file stands for it.
    for entry in (*index.images, *(entry for entry in reviewed.files if entry.digest not in in_source)):
        if entry.digest in picked:
            entry = replace(entry, split=None, picked=True)
        if (decision := decisions.get(entry.digest)) is None:
            files.append(entry)
        elif (label := index.task.fitted(decision.label)) is None:
            left_out[replace(entry, decision=decision.outcome)] = LEFT_OUT if decision.label is None else _NOT_ONE
        else:
            # Beside a source's own labels, an image that was drawn at random is split as those are.
            split = entry.split if index.files or entry.picked else decision.split
            files.append(replace(entry, label=label, split=split, decision=decision.outcome))
    excluded = {entry.path: entry for entry in files if _is_excluded(entry.label, index)}
    needless = {decision.file_name for digest, decision in decisions.items() if digest in in_source}
    lost = [file for file in reviewed.lost if file.path.rpartition("/")[2] not in needless]
    return Labelled([entry for entry in files if entry.path not in excluded], left_out, list(excluded.values()), lost)


def in_source(index: Index) -> dict[str, list[Label]]:
    """By digest. Copies of one file may differ in their labels. An excluded label is as good as none."""
    labels = defaultdict(set)
    for entry in index.files:
        if not _is_excluded(entry.label, index):
            labels[entry.digest].add(entry.label)
    return {digest: sorted(names) for digest, names in labels.items()}


def settled(index: Index) -> set[str]:
    """The digests of the images that need no label."""
    present = {entry.digest for entry in index.files}
    decided = {d.digest for d in index.reviewed.decisions if needs_no_source(d) or d.digest in present}
    return decided.union(entry.digest for entry in index.files if not _is_excluded(entry.label, index))


def needs_no_source(decision: Decision) -> bool:
    """Any other only corrects the source, and does nothing once the source has dropped the image."""
    return decision.picked or decision.label is None


def conflict(decision: Decision, labels: list[Label], classes: Collection[str], task: Task) -> str | None:
    """How the source has moved from under a decision, given the image's `labels` there today, and its `classes`."""
    own = [] if decision.label is None else [decision.label]
    decided = f"decided as {written(own[0])}" if own else "left out"
    now, then, agreeing = (list(map(classes_in, each)) for each in (labels, decision.source_labels, own))
    if labels and now not in (then, agreeing):
        return f"{decided}, and the source now says {' and '.join(map(written, labels))}"
    if not own or not (decision.picked or labels):
        return None
    if task.fitted(own[0]) is None:
        return f"{decided}, and the source now has one label an image"
    # A class that is renamed in the source would otherwise live on under its old name.
    if not decision.new_class and (gone := [name for name in classes_in(own[0]) if name not in classes]):
        which = "a class that" if len(classes_in(own[0])) == 1 else f"and {gone[0]} is a class that"
        return f"{decided}, {which} the source no longer has"
    return None


def only_picked(files: Sequence[Example]) -> list[str]:
    """The classes that have no other images."""
    unpicked = count_classes(entry.label for entry in files if not entry.picked)
    return [name for name in count_classes(entry.label for entry in files) if name not in unpicked]


def plain_name(name: str) -> str:
    """The same for names that were probably meant to be one."""
    return " ".join(name.casefold().replace("_", " ").replace("-", " ").split())


def warnings(index: Index, labelled: Labelled) -> Iterator[str]:
    yield from _of_exclusions(index, labelled)
    labels, classes = in_source(index), count_classes(entry.label for entry in index.files)
    paths = {entry.digest: entry.name for entry in index.files}
    found = ((d, conflict(d, labels.get(d.digest, []), classes, index.task)) for d in index.reviewed.decisions)
    if conflicts := sorted(f"{paths.get(d.digest, d.name)} ({what})" for d, what in found if what):
        yield (
            f"The source has changed since these were decided in review: {some(conflicts, 5, '; ')}. The decisions "
            "are used. To settle them, run `sightmill review`, which shows them again, or make the source agree."
        )
    picked = {entry.name: entry for entry in labelled.files if entry.picked}
    if moved := [entry.name for entry in index.images if entry.name in picked and entry.split in ("val", "test")]:
        yield f"Picked for labelling, so never held out, though the source puts them in val or test: {some(moved)}."
    loose = [path for path, entry in picked.items() if entry.group is None]
    if loose and any(entry.group for entry in index.files):
        yield (
            f"Picked for labelling and in no group, so not kept apart from the held-out groups: {some(loose)}. "
            "To give an image its group, add it to the source too."
        )
    if unmeasured := only_picked(labelled.files):
        yield (
            "These classes are not measured, since all their images were picked, and go to training alone: "
            f"{some(unmeasured, 8)}. To measure such a class, add other images of it to the source."
        )


def _of_exclusions(index: Index, labelled: Labelled) -> Iterator[str]:
    classes = count_classes(entry.label for entry in (*index.files, *labelled.files, *labelled.excluded))
    for name in sorted(set(index.reviewed.excluded) - classes.keys()):
        yield f"data.exclude_labels has {name!r}, which is no image's label.{nearest(name, classes)}"
    if labelled.excluded:
        names = [name for name in count_classes(e.label for e in labelled.excluded) if name in index.reviewed.excluded]
        yield f"data.exclude_labels leaves out {len(labelled.excluded):,} of the images: {some(names, 8)}."


def _is_excluded(label: Label, index: Index) -> bool:
    return any(name in index.reviewed.excluded for name in classes_in(label))
