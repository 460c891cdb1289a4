"""Faults of the dataset as a whole, each as one message with its fix."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence

from sightmill.artifacts import SPLITS, Copies, Example, Leak, Skipped, Task, count_classes
from sightmill.core.errors import some
from sightmill.data import labels
from sightmill.data.splits import assignment

# So that one or two bad files never stop a small dataset.
_ALWAYS_TOLERATED = 2

Counts = Mapping[str, Mapping[str, int]]


def too_many_skipped(skipped: Sequence[Skipped], readable: int, most: float) -> Iterator[str]:
    total = readable + len(skipped)
    if len(skipped) > (_ALWAYS_TOLERATED if most else 0) and len(skipped) / total > most:
        yield (
            f"{len(skipped):,} of {total:,} labelled files ({len(skipped) / total:.0%}) cannot be read, such as "
            f"{skipped[0].path} ({skipped[0].reason}), and data.max_skipped is {most:g}. "
            "Repair or remove them, or raise data.max_skipped."
        )


def too_few(
    splits: Counts, left_out: Sequence[Skipped], groups: Collection[str], good: str | None, is_from_review: bool
) -> Iterator[str]:
    reasons = {file.reason for file in left_out}
    fix = (
        "Each class needs at least three images that are neither duplicates nor of one group, "
        "and the same name in every split."
    )
    if is_from_review:
        fix = "Go on labelling in `sightmill review`. Only the images that it draws at random can be held out."
    if groups:
        fix += (
            f" The images are in {len(groups):,} group{'s' * (len(groups) > 1)}: {some(sorted(groups))}. If those are "
            "wrong, correct data.group_pattern or data.group_column, or set both to null."
        )
    if assignment.TWO_LABELS in reasons:
        fix = f"Files that have two labels are left out; give each one label. {fix}"
    if good:
        if sum(splits[split].get(good, 0) for split in ("train", "val")) < 2 or good not in splits["train"]:
            yield f"There are too few usable images of {good} to learn from. {fix}"
        elif good not in splits["test"]:
            yield f"No image of {good} is left to test on. {fix}"
    elif len(splits["train"]) < 2:
        good_only = " To learn from good images alone, set data.good_label." * (len(splits["train"]) > is_from_review)
        yield f"Fewer than two classes have a usable training image. {fix}{good_only}"
    elif empty := [split for split in ("test", "val") if not splits[split].keys() & splits["train"].keys()]:
        yield f"The {empty[0]} split has no image of a class that is trained on. {fix}"


def ungraded(order: Sequence[str], classes: Collection[str], task: Task) -> Iterator[str]:
    """A grade may have no images, but every label needs its place."""
    if order and task is not Task.ONE_LABEL:
        yield f"data.label_order needs a classifier with one label an image, and the task is {task}. Set it to null."
    elif order and (missing := [repr(name) for name in classes if name not in order]):
        unused = [repr(name) for name in order if name not in classes]
        yield (
            f"data.label_order lacks the label{'s' * (len(missing) > 1)} {some(missing, 8)}"
            + f", and no image is labelled {some(unused, 8)}" * bool(unused)
            + ". List every grade, lowest first, and put any other label in data.exclude_labels."
        )


def missing_classes(files: Sequence[Example], splits: Counts) -> Iterator[str]:
    """Classes that have only picked images have a warning of their own."""
    only_picked = labels.only_picked(files)
    untrained = [name for name in count_classes(entry.label for entry in files) if name not in splits["train"]]
    if tested := [name for name in untrained if name in splits["test"]]:
        yield f"In test but not in train, so each of their test images counts as a mistake: {some(tested, 8)}."
    if untested := [name for name in untrained if name not in splits["test"]]:
        yield f"With no usable training image, so never predicted: {some(untested, 8)}."
    for split in ("test", "val"):
        if absent := [name for name in splits["train"] if name not in splits[split] and name not in only_picked]:
            yield f"With no image in {split}, so not measured there: {some(absent, 8)}. Add different images of each."


def similar_names(classes: Collection[str]) -> Iterator[str]:
    spellings = defaultdict(list)
    for name in classes:
        spellings[labels.plain_name(name)].append(name)
    if alike := [" and ".join(map(repr, names)) for names in spellings.values() if len(names) > 1]:
        yield f"These count as different classes: {some(alike, 8)}. Spell them alike if they are one."


def copies_in_two_classes(conflicts: Sequence[Copies]) -> Iterator[str]:
    """Those that data.multi_label would join."""
    exact = [copies for copies in conflicts if copies.kind == "exact" and len(set(copies.paths)) > 1]
    if exact and isinstance(exact[0].labels[0], str):
        yield (
            f"The same file is in more than one class, as {some(exact[0].paths, 2, ' and ')}. If such an image "
            "shows them all, set data.multi_label to true."
        )


def leaks(placed: Sequence[Example], pictures: Mapping[str, str]) -> list[Leak]:
    """`pictures` maps the digests of near duplicates to one name for the picture that they show."""
    earliest: dict[tuple[str, str], tuple[str, str]] = {}
    leaked = []
    for entry in sorted(placed, key=lambda example: (SPLITS.index(example.split), example.path)):
        found, split = [], str(entry.split)
        for kind, name in (("exact", entry.digest), ("near", pictures.get(entry.digest)), ("group", entry.group)):
            if name is not None:
                other, other_split = earliest.setdefault((kind, name), (entry.name, split))
                if other_split != split:
                    found.append(Leak(kind, entry.name, split, other, other_split))  # type: ignore[arg-type]
        leaked += found[:1]
    return leaked
