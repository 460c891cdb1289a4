"""What an image is labelled with, and the task that a dataset's labels are all for."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from typing import Annotated

from pydantic import AliasChoices, Field

# With one label an image, a class's name. With several, the names in alphabetical order, of which there may be none.
Label = str | tuple[str, ...]
# Content hashes, by class. An image is under each of its classes, or if it has none, under NO_CLASS.
ByClass = dict[str, list[str]]
NO_CLASS = ""
# What a model of good images alone answers for all others.
ANOMALY = "anomaly"


class Task(StrEnum):
    """What a model answers. Each package that this concerns has a class for each, in its task.py."""

    ONE_LABEL = "one label"
    SEVERAL_LABELS = "several labels"
    GOOD_ONLY = "good only"

    @classmethod
    def _missing_(cls, value: object) -> "Task | None":
        """Formats up to 3 say only whether there are several labels."""
        return {False: cls.ONE_LABEL, True: cls.SEVERAL_LABELS}[value] if isinstance(value, bool) else None

    @classmethod
    def of(cls, labels: Iterable[Label], good_label: str | None = None) -> "Task":
        if good_label is not None:
            return cls.GOOD_ONLY
        return cls.ONE_LABEL if isinstance(next(iter(labels), ""), str) else cls.SEVERAL_LABELS

    def fitted(self, label: Label | None) -> Label | None:
        """A label that may have been given for another task, as one for this. None if it cannot be."""
        if label is None:
            return None
        names = classes_in(label)
        return names if self is Task.SEVERAL_LABELS else names[0] if len(names) == 1 else None


StoredTask = Annotated[Task, Field(validation_alias=AliasChoices("task", "multi_label"))]


def classes_in(label: Label) -> tuple[str, ...]:
    return (label,) if isinstance(label, str) else label


def renamed(label: Label, names: Mapping[str, str]) -> Label:
    """`names` has the new name of each class that changes."""
    return names.get(label, label) if isinstance(label, str) else tuple(sorted({names.get(n, n) for n in label}))


def filed_under(label: Label) -> tuple[str, ...]:
    """For a list by class that must have every image."""
    return classes_in(label) or (NO_CLASS,)


def written(label: Label) -> str:
    """For a person to read."""
    return ", ".join(classes_in(label)) or "(none)"


def count_classes(labels: Iterable[Label]) -> dict[str, int]:
    return dict(sorted(Counter(name for label in labels for name in classes_in(label)).items()))


def count_filed(labels: Iterable[Label]) -> Counter[str]:
    """As `count_classes`, with the images that have none under NO_CLASS."""
    return Counter(name for label in labels for name in filed_under(label))


def by_class(labelled: Iterable[tuple[str, Label]]) -> ByClass:
    """From content hashes and their labels."""
    classes: ByClass = {}
    for name, digest in sorted({(name, digest) for digest, label in labelled for name in filed_under(label)}):
        classes.setdefault(name, []).append(digest)
    return classes


def classes_by_image(classes: Mapping[str, Sequence[str]]) -> dict[str, tuple[str, ...]]:
    """Each content hash's classes."""
    found = defaultdict[str, tuple[str, ...]](tuple)
    for name in sorted(classes):
        for digest in classes[name]:
            found[digest] += (name,) if name != NO_CLASS else ()
    return dict(found)
