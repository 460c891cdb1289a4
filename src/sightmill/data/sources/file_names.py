"""Find labels and groups in the names of files."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace

from sightmill.artifacts import written
from sightmill.core import InputError
from sightmill.core.errors import some
from sightmill.data.sources import folder_names, folders
from sightmill.data.sources.listing import Listing, SourceFile, class_name, is_image
from sightmill.data.sources.trees import Tree

# Roboflow calls each augmented copy SOURCE_jpg.rf.HASH.jpg.
_ROBOFLOW_COPY = r"^(.+)\.rf\.[0-9a-zA-Z]{6,}\.\w+$"
_BEFORE_A_NUMBER = r"^(\D+?)[\W_]*\d"


def read(tree: Tree, pattern: str) -> Listing:
    listing = Listing(layout=f"file names (label from {pattern})")
    labels = {path: label for path in filter(is_image, tree.files) if (label := _label(path, pattern, tree))}
    splits = folders.split_folders(tree.files)
    # A folder that gives the label is no split.
    if any(path.partition("/")[0] in splits and _starts_at_top(path, pattern) for path in labels):
        splits = {}
    trained = {label for path, label in labels.items() if splits.get(path.partition("/")[0], "train") == "train"}
    # A competition's test/17.jpg matches many a pattern.
    labelled = {path.partition("/")[0] for path, label in labels.items() if label in trained or not trained}
    for path, content in tree.files.items():
        if path in labels and (top := path.partition("/")[0]) in labelled:
            listing.files.append(SourceFile(content, path, labels[path], splits.get(top)))
        else:
            listing.pass_over(path, "data.label_pattern finds no class in its name", content)
    if not listing.files:
        example = next(filter(is_image, tree.files), None)
        raise InputError(
            f"data.label_pattern {pattern} matches no image's name in {tree.name()}"
            + (f", such as {example}. Correct it." if example else ", which has no images. Give the right folder.")
        )
    if len(listing.files) > 20 and len({file.label for file in listing.files}) == len(listing.files):
        raise InputError(
            f"data.label_pattern {pattern} gives each image a class of its own, such as {listing.files[0].label}. "
            "Put parentheses around the label alone."
        )
    return listing


def advice(paths: Iterable[str]) -> str:
    """For a source in which no labels were found."""
    found = Counter(group_in(path, _BEFORE_A_NUMBER) for path in paths if is_image(path))
    if len(labels := sorted(filter(None, found))) > 1 and found.total() >= 2 * len(labels):
        return f"If the file names hold the labels {some(labels)}, add -S 'data.label_pattern={_BEFORE_A_NUMBER}'."
    return "If the file names hold the labels, set data.label_pattern."


def group_in(path: str, pattern: str) -> str | None:
    path = unicodedata.normalize("NFC", path)
    match = re.search(pattern, path if "/" in pattern else path.rpartition("/")[2])
    return (match[min(1, match.re.groups)] if match else None) or None


def grouped(listing: Listing, pattern: str) -> Listing:
    files = [replace(file, group=file.group or group_in(file.path, pattern)) for file in listing.files]
    loose = [file.path for file in files if file.group is None]
    if len(loose) == len(files):
        raise InputError(f"data.group_pattern {pattern} matches no file name, such as {loose[0]}. Correct it.")
    if loose:
        listing.warnings.append(
            f"data.group_pattern does not match {len(loose):,} of the files, such as {loose[0]}. They are in no group."
        )
    return replace(listing, files=files)


def with_copies_grouped(listing: Listing) -> Listing:
    """Photos of different classes may have had one name, such as 1.jpg, so the label is part of the group."""
    sources = {
        file.path: f"{source} ({written(file.label)})"
        for file in listing.files
        if not file.group and (source := group_in(file.path, _ROBOFLOW_COPY))
    }
    copies = Counter(sources.values())
    if not (groups := {path: source for path, source in sources.items() if copies[source] > 1}):
        return listing
    files = [replace(file, group=groups.get(file.path, file.group)) for file in listing.files]
    return replace(listing, files=files, layout=f"{listing.layout}, with Roboflow's copies of a photo in one group")


def _label(path: str, pattern: str, tree: Tree) -> str | None:
    label = (group_in(path, pattern) or "").strip()
    if not label or any(map(folder_names.is_unlabelled, path.split("/")[:-1])):
        return None
    return class_name(label, tree.name(path))


def _starts_at_top(path: str, pattern: str) -> bool:
    match = re.search(pattern, path) if "/" in pattern else None
    return match is not None and match.start(min(1, match.re.groups)) == 0
