"""Keep the splits that a source comes with, whether they are in its folders, its lists or a column."""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace

from sightmill.artifacts import Label, classes_in
from sightmill.core.errors import some
from sightmill.core.params.schema import DataParams
from sightmill.data.sources import words
from sightmill.data.sources.folders import Folders
from sightmill.data.sources.listing import Listing, ignoring, naming_splits, setting, undecided
from sightmill.data.sources.tables import Tables

# More folders or lists than this are not the splits.
MOST = 3


def settled(listing: Listing, folders: Folders, found: Tables, data: DataParams, to_train: bool) -> Listing:
    """A table outranks a folder."""
    if data.split_column is None:
        return replace(listing, files=[replace(file, split=None) for file in listing.files])
    labels = {file.path: file.label for file in listing.files}
    # A folder that gives the label is no split.
    by_folder = {
        path: split
        for path, split in folders.splits.items()
        if path in labels and not (data.label_pattern and labels[path] == path.partition("/")[0])
    }
    splits = by_folder | found.splits
    if found.used and set(map(splits.get, labels)) <= {"val", "test"}:
        splits = {}
    strays = {folders.strays[path] for path in folders.strays.keys() & labels.keys() - splits.keys() if by_folder}
    if to_train and (names := sorted(strays - data.split_names.keys()) or _unnamed_lists(labels, splits, found, data)):
        raise undecided(
            f"In {folders.source}, {some(names)} may hold a split under a name that Sightmill does not know",
            ("so", naming_splits(data, names)),
            *[("it is no part of the dataset", ignoring(data, *names))] * bool(strays),
            ("it is more images to split", setting("split_names", data.split_names | dict.fromkeys(names, "none"))),
        )
    # As with class folders beside test/.
    rest = "train" if by_folder and "train" not in splits.values() and not found.used else None
    files = [file if file.split else replace(file, split=splits.get(file.path, rest)) for file in listing.files]
    layout = listing.layout
    if found.used and by_folder.keys() - found.splits.keys() and "split" not in layout:
        layout += " and split folders"
    listed = found.splits.keys() & labels.keys()
    if lists := [name for name, paths in found.members.items() if name not in layout and paths & listed]:
        layout += f", with the splits in {some(lists, 3, ' and ')}"
    return replace(listing, files=files, layout=layout)


def may_be(level: Mapping[str, str], given: Mapping[str, Label], found: Tables) -> bool:
    """Whether these are a few folders or lists with names of no known kind, each with images of several classes."""
    classes = defaultdict(set)
    for path, name in level.items():
        if path in given and path not in found.splits:
            classes[name].add(given[path])
    is_known = all(map(words.is_storage, classes)) or words.are_numbered(classes)
    mixed = [labels for labels in classes.values() if not set.intersection(*(set(classes_in(n)) for n in labels))]
    return len(mixed) > 1 and len(classes) <= MOST and not is_known


def _unnamed_lists(
    labels: Mapping[str, Label], splits: Mapping[str, str], found: Tables, data: DataParams
) -> list[str]:
    """Those that share the images out between them, the longest first."""
    stems = {name: posixpath.splitext(posixpath.basename(name))[0] for name in found.members}
    lists = {path: stems[name] for name, paths in found.members.items() for path in paths}
    is_partition = sum(map(len, found.members.values())) == len(lists)
    lists = {path: name for path, name in lists.items() if path not in splits and name not in data.split_names}
    return [name for name, _ in Counter(lists.values()).most_common()] * (is_partition and may_be(lists, labels, found))
