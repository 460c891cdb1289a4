"""A dataset as its decisions have it. The index keeps the source's own labels, so that a change to them is seen."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from sightmill.artifacts import Decision, Example, Index, Label, Skipped, Task, classes_in, count_classes, written
from sightmill.core.errors import some

LEFT_OUT = "it was left out in `sightmill review`"
_NOT_ONE = "it was given several labels, or none, in `sightmill review`, and the source now has one label an image"


@dataclass(frozen=True)
class Applied:
    files: list[Example]
    # The digests that only training may have.
    picked: set[str]
    # The classes that have no other images.
    only_picked: list[str]
    left_out: list[Skipped]
    lost: list[Skipped]
    warnings: list[str]


def apply(index: Index) -> Applied:
    decisions, labels = {d.digest: d for d in index.reviewed.decisions}, source_labels(index.files)
    picked = {digest for digest, decision in decisions.items() if decision.picked}.union(index.reviewed.picks)
    files, left_out, moved = [], [], []
    # Where the source has come to have a picked image too, the source's file stands for it.
    for entry in (*index.images, *(entry for entry in index.reviewed.files if entry.digest not in labels)):
        decided = decisions[entry.digest].label if entry.digest in decisions else entry.label
        if (label := index.task.fitted(decided)) is None:
            left_out.append(Skipped(entry.path, LEFT_OUT if decided is None else _NOT_ONE))
        elif entry.digest in picked:
            files.append(replace(entry, label=label, split=None))
            moved += [entry.path] if entry.split in ("val", "test") else []
        else:
            files.append(entry if label == entry.label else replace(entry, label=label))
    in_source = {decision.file_name for digest, decision in decisions.items() if digest in labels}
    lost = [file for file in index.reviewed.lost if file.path.rpartition("/")[2] not in in_source]

    classes, paths = count_classes(e.label for e in index.files), {entry.digest: entry.path for entry in index.files}
    found = (
        (paths.get(d.digest, d.name), conflict(d, labels.get(d.digest, []), classes, index.task))
        for d in decisions.values()
    )
    warnings = []
    if conflicts := sorted(f"{path} ({what})" for path, what in found if what):
        warnings.append(
            f"The source has changed since these were decided in review: {some(conflicts, 5, '; ')}. The decisions "
            "are used. To settle them, run `sightmill review`, which shows them again, or make the source agree."
        )
    if moved:
        warnings.append(
            f"Picked for labelling, so never held out, though the source puts them in val or test: {some(moved)}."
        )
    loose = [entry.path for entry in files if entry.digest in picked and entry.group is None]
    if loose and any(entry.group for entry in index.files):
        warnings.append(
            f"Picked for labelling and in no group, so not kept apart from the held-out groups: {some(loose)}. "
            "To give an image its group, add it to the source too."
        )
    unpicked = count_classes(entry.label for entry in files if entry.digest not in picked)
    if only_picked := [name for name in count_classes(entry.label for entry in files) if name not in unpicked]:
        warnings.append(
            f"These classes are not measured, since all their images were picked, and go to training alone: "
            f"{some(only_picked, 8)}. "
            "To measure such a class, add other images of it to the source."
        )
    return Applied(files, picked, only_picked, left_out, lost, warnings)


def source_labels(files: Sequence[Example]) -> dict[str, list[Label]]:
    """By digest. Copies of one file may differ in their labels."""
    labels = defaultdict(set)
    for entry in files:
        labels[entry.digest].add(entry.label)
    return {digest: sorted(names) for digest, names in labels.items()}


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
