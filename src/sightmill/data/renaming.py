"""Apply data.rename_labels. The index and the decisions keep the names that they were given, so it can be undone."""

import difflib
from collections.abc import Collection, Mapping
from dataclasses import replace

from sightmill.artifacts import Decision, Example, Index, Label, Reviewed, classes_in, count_classes, renamed


def in_force(reviewed: Reviewed) -> dict[str, str]:
    """A name that is excluded stays as it is, so that its images are left out and the rest of its new class are not."""
    return {old: new for old, new in reviewed.renames.items() if old not in reviewed.excluded}


def of_index(index: Index) -> Index:
    """It is for reading, and is never to be stored."""
    if not (names := in_force(reviewed := index.reviewed)):
        return index

    def of_files(files: list[Example]) -> list[Example]:
        return [replace(entry, label=renamed(entry.label, names)) for entry in files]

    decisions = [of_decision(decision, names) for decision in reviewed.decisions]
    reviewed = replace(reviewed, decisions=decisions, files=of_files(reviewed.files))
    good = index.good_label and names.get(index.good_label, index.good_label)
    return replace(index, files=of_files(index.files), reviewed=reviewed, good_label=good)


def of_decision(decision: Decision, names: Mapping[str, str]) -> Decision:
    if not names:
        return decision
    label = None if decision.label is None else renamed(decision.label, names)
    return replace(decision, label=label, source_labels=sorted({renamed(one, names) for one in decision.source_labels}))


def to_store(label: Label, had: Collection[str], names: Mapping[str, str]) -> tuple[str, ...]:
    """For a decision. A class that the image `had` under an old name keeps that name."""
    olds = ([old for old in had if names.get(old, old) == name] or [name] for name in classes_in(label))
    return tuple(sorted({name for same in olds for name in same}))


def unmatched(index: Index) -> dict[str, str]:
    """A message for each old name that neither the source nor a decision has. The index is as it is stored."""
    if not index.reviewed.renames:
        return {}
    decided = (label for d in index.reviewed.decisions for label in (d.label or (), *d.source_labels))
    classes = count_classes((*(entry.label for entry in index.files), *decided))
    return {
        old: f"data.rename_labels has {old!r}, which is no image's label.{nearest(old, classes)} Correct or remove it."
        for old in index.reviewed.renames
        if old not in classes
    }


def nearest(name: str, classes: Collection[str]) -> str:
    """A sentence to add to a message, with a space before it."""
    spellings = {each.casefold(): each for each in classes}
    found = difflib.get_close_matches(name.casefold(), spellings, n=1, cutoff=0)
    return f" The nearest is {spellings[found[0]]!r}." if found else ""
