"""What an image is labelled with. A dataset's labels are all of one kind."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence

# With one label an image, a class's name. With several, the names in alphabetical order, of which there may be none.
Label = str | tuple[str, ...]
# Content hashes, by class. An image is under each of its classes, or if it has none, under NO_CLASS.
ByClass = dict[str, list[str]]
NO_CLASS = ""


def classes_in(label: Label) -> tuple[str, ...]:
    return (label,) if isinstance(label, str) else label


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
