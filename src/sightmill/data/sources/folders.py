"""Read class folders: CLASS/* or {train,val,test}/CLASS/*."""

import re
from collections import Counter
from collections.abc import Collection

from sightmill.artifacts import Skipped
from sightmill.data.sources.listing import SPLIT_NAMES, Listing, SourceFile, class_name
from sightmill.data.sources.trees import Tree


def listing_of(tree: Tree) -> Listing:
    splits = _split_folders(tree.files.keys())
    listing, labels = Listing(layout="split and class folders" if splits else "class folders"), dict[str, str]()
    for path, content in tree.files.items():
        folders = path.split("/")[:-1]
        if splits and folders and folders[0] not in splits:
            listing.unlabelled.append(Skipped(path, "not in a train, val or test folder"))
            continue
        split = splits[folders.pop(0)] if splits and folders else None
        if not folders:
            listing.unlabelled.append(Skipped(path, "not in a class folder"))
            continue
        if folders[0] not in labels:
            labels[folders[0]] = class_name(folders[0], tree.name())
        listing.files.append(SourceFile(content, path, labels[folders[0]], split))
    return listing


def _split_folders(paths: Collection[str]) -> dict[str, str]:
    """The split of each top folder that is one. A class may be called "train", or "test tube"."""
    nested = Counter(path.partition("/")[0] for path in paths if path.count("/") > 1)
    direct = Counter(path.partition("/")[0] for path in paths if path.count("/") == 1)
    tops = nested.keys() | direct.keys()
    exact = {top: SPLIT_NAMES[top.strip().lower()] for top in tops if top.strip().lower() in SPLIT_NAMES}
    loose = {top: split for top in tops if (split := _split_among_words(top))}
    holds_classes = {top for top in loose if nested[top] > direct[top]}
    # Such as train_set and test_set.
    if {"train"} < set(loose.values()) and (loose.keys() == tops or len(holds_classes) > 1):
        return loose
    return exact if holds_classes & exact.keys() else {}


def _split_among_words(name: str) -> str | None:
    splits = {SPLIT_NAMES[word] for word in re.findall(r"[a-z]+", name.lower()) if word in SPLIT_NAMES}
    return splits.pop() if len(splits) == 1 else None
