"""Read a source in the one way that accounts for all of it, or refuse it. Nothing is written.

The folders propose one reading and the tables another. If they differ, or if a level of folders or a set of lists is
left over that could be the classes or the splits, the refusal gives the setting for each reading.
"""

import posixpath
from collections import Counter, defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from sightmill.artifacts import Label, classes_in, written
from sightmill.core import InputError
from sightmill.core.errors import some
from sightmill.core.params.schema import DataParams
from sightmill.data.sources import (
    archives,
    binaries,
    boxes,
    file_names,
    groups,
    inventory,
    manifest,
    tables,
    task,
    trees,
    words,
)
from sightmill.data.sources.columns import HEADLESS
from sightmill.data.sources.folders import Folders
from sightmill.data.sources.listing import Listing, SourceFile, ignoring, is_image, naming_splits, setting, undecided
from sightmill.data.sources.tables import Tables
from sightmill.data.sources.trees import File, Folder, Tree

_LAYOUT = "Put the images in one folder for each class, CLASS/* or {train,val,test}/CLASS/*, or give a CSV manifest."
# More folders or lists than this are not the splits.
_MOST_SPLITS = 3


def read(source: Path, data: DataParams, avoid: frozenset[Path] = frozenset(), to_train: bool = True) -> Listing:
    """The dataset in a folder, manifest or archive."""
    if not source.exists():
        raise InputError(f"{source} does not exist. Give the folder that holds your images, as DATA or data.path.")
    if source.is_dir() or archives.is_archive(source):
        return read_whole(Folder(str(source), avoid) if source.is_dir() else File(str(source)), data, to_train)
    if binaries.is_binary(source.name):
        raise InputError(f"{source} is one part of a dataset. Give the folder that holds it.")
    if source.suffix.lower() not in manifest.SUFFIXES:
        raise InputError(
            f"{source} is a file, and not a manifest (.csv, .tsv, .txt, .json, .jsonl, .xml) or a .zip, .tar or "
            f".tar.gz archive. {_LAYOUT}"
        )
    found = tables.read(tree := Folder(str(source.parent), avoid), (), data, only=source.name)
    for table in found.others.values():
        raise table.lack or InputError(_LAYOUT)
    listing = _described(found.labelled, found)
    # A manifest may lie anywhere, so only the folders that it takes images from are its own.
    near = {posixpath.dirname(file.path) for file in listing.files}
    paths = [posixpath.join(folder, name) for folder in sorted(near) for name in sorted(tree.children(folder))]
    files = {path: File(tree.name(path)) for path in paths if not trees.is_ignored(posixpath.basename(path))}
    folders = Folders({file.path for file in listing.files}, str(source), data.split_names)
    aside = {path: "not an example: data.ignore has it" for path in files if inventory.is_ignored(path, data)}
    return _finished(listing, files, aside, folders, found, str(source), data, to_train)


def read_whole(source: Folder | File, data: DataParams, to_train: bool = True) -> Listing:
    """A folder or an archive, on any file system."""
    tree, aside = inventory.take(source, data)
    if listing := binaries.read(tree):
        return _finished(listing, {}, {}, Folders((), "", {}), Tables(), tree.name(), data, to_train)
    paths = [path for path in tree.files if path not in aside]
    folders, found = Folders(paths, tree.name(), data.split_names), tables.read(tree, aside, data)
    if pattern := data.label_pattern:
        labels = file_names.labels(paths, pattern, folders, tree.name())
        listing = _of_folders(labels, tree, f"file names (label from {pattern})")
        folders.reasons |= dict.fromkeys(paths, "data.label_pattern finds no class in it")
    else:
        listing = _one_reading(tree, folders, found, data)
    listing.warnings.extend(
        f"A table is not used. {error}" for error in found.unused.values() if "README" not in str(error)
    )
    return _finished(listing, tree.files, aside, folders, found, tree.name(), data, to_train)


def _one_reading(tree: Tree, folders: Folders, found: Tables, data: DataParams) -> Listing:
    try:
        labels, doubt = folders.classes(), None
    except InputError as error:
        labels, doubt = {}, error
    layout = "split and class folders" if folders.splits else "class folders"
    by_folder = _of_folders(labels, tree, layout + (f" inside {some(folders.parts)}" if folders.parts else ""))
    classes, listed = set(labels.values()), _described(found.labelled, found)
    is_chosen = data.label_column != "auto" or bool(data.images)
    is_firm = len(classes) > 1 and not is_chosen
    if not found.used or (is_firm and all(table.evidence < 1 for table in found.used.values())):
        for name, table in found.others.items():
            restated = any(
                _restates(found.columns[column], labels) for column in table.others if column in found.columns
            )
            is_rival = table.evidence < 0 and not restated and (_are_few(classes) or tables.is_meant(name, table))
            if table.lack and not is_firm and (doubt is None or table.evidence or is_chosen):
                raise table.lack
            if table.lack and is_rival and table.kind != HEADLESS:
                raise InputError(f"{table.lack} If it is the folders {some(sorted(classes))}, {_by(labels)}.")
        if (
            not is_firm
            and (error := doubt or next(iter(found.unused.values()), None))
            and (doubt or not labels or is_chosen or len(classes) < 2)
        ):
            raise error
        return by_folder
    given = {file.path: file.label for file in listed.files}
    names, first = {name for label in given.values() for name in classes_in(label)}, next(iter(found.used))
    if len(classes) > 1 and given.keys().isdisjoint(labels) and folders.splits:
        if names.isdisjoint(classes):
            raise InputError(
                f"The labels in {tree.name(first)}, such as {min(names)}, are none of the class folders "
                f"{some(sorted(classes))}. Spell them alike, or {ignoring(first)}."
            )
        return replace(listed, files=by_folder.files + listed.files, layout=f"{by_folder.layout}, and {listed.layout}")
    if _restates(given, labels):
        # A list's numbers stand for the folders' names.
        has_names = is_chosen or any(table.evidence > 1 and table.kind != boxes.KIND for table in found.used.values())
        if has_names and labels.keys() <= given.keys():
            return listed
        extra = [file for file in listed.files if file.path not in labels and written(file.label) in classes]
        return replace(by_folder, files=by_folder.files + extra)
    is_meant = any(tables.is_meant(name, table) or table.kind == boxes.KIND for name, table in found.used.items())
    if is_firm and names.isdisjoint(classes) and (len(names) < 2 or not (is_meant or _are_few(classes))):
        return by_folder
    is_named = all(table.evidence > 1 and table.kind != boxes.KIND for table in found.used.values())
    is_lesser = 2 * len(given) < len(labels) or not (is_named or (is_meant and words.are_numbered(classes)))
    for level in () if is_chosen else [labels] * (is_firm and is_lesser) or folders.levels():
        shared = {path: name for path, name in level.items() if path in given}
        wrong = next((p for p, name in shared.items() if name in names and name not in classes_in(given[p])), None)
        if (wrong and not set(shared.values()) - names) or level is labels or _may_be_splits(shared, given, found):
            path, sizes = wrong or min(shared or level), [name for name, _ in Counter(level.values()).most_common()]
            raise undecided(
                f"In {tree.name()}, {path} is in the folder {level[path]}, and is {written(given.get(path, ()))} by "
                f"{listed.layout}",
                ("that gives the classes", setting("images", ".")),
                (f"the folders {some(sizes)} are the classes", _by(level)),
                *[("they are the splits", naming_splits(sizes))] * (len(sizes) <= _MOST_SPLITS and not wrong),
            )
    return listed


def _restates(given: Mapping[str, Label], labels: Mapping[str, str]) -> bool:
    """It sorts the images as the class folders do, under their names or under new ones."""
    pairs = {(labels[path], classes_in(label)) for path, label in given.items() if path in labels}
    is_swapped = any(label != (folder,) and not dict(pairs).keys().isdisjoint(label) for folder, label in pairs)
    return 1 < len(pairs) == len(dict(pairs)) == len({label for _, label in pairs}) and not is_swapped


def _are_few(classes: set[str]) -> bool:
    return len(classes) <= _MOST_SPLITS or words.are_numbered(classes)


def _may_be_splits(level: Mapping[str, str], given: Mapping[str, Label], found: Tables) -> bool:
    """A few folders or lists with names of no known kind, each with images of several classes."""
    classes = defaultdict(set)
    for path, name in level.items():
        if path in given and path not in found.splits:
            classes[name].add(given[path])
    is_known = all(map(words.is_storage, classes)) or words.are_numbered(classes)
    mixed = [labels for labels in classes.values() if not set.intersection(*(set(classes_in(n)) for n in labels))]
    return len(mixed) > 1 and len(classes) <= _MOST_SPLITS and not is_known


def _by(level: Mapping[str, str]) -> str:
    return Folders.pattern_for({name: path for path, name in level.items()})


def _of_folders(labels: Mapping[str, str], tree: Tree, layout: str) -> Listing:
    files = [SourceFile(content, path, labels[path], None) for path, content in tree.files.items() if path in labels]
    return Listing(files, layout=layout)


def _described(listing: Listing, found: Tables) -> Listing:
    reading = next((table.reading for table in found.used.values()), "")
    return replace(listing, layout=f"{some(list(found.used), 3, ' and ')} ({reading})")


def _finished(
    listing: Listing,
    files: Mapping[str, trees.Content],
    aside: Mapping[str, str],
    folders: Folders,
    found: Tables,
    source: str,
    data: DataParams,
    to_train: bool,
) -> Listing:
    """With its splits, task and groups, and a reason for each file that it does not use."""
    listing = replace(listing, files=[file for file in listing.files if file.path not in aside])
    listing = _with_splits(listing, folders, found, source, data, to_train)
    known = {file.path for file in listing.files} | {file.path for file in listing.unlabelled} | found.members.keys()
    is_tabled = listing.skipped is found.labelled.skipped and found.used
    default = f"no label: it is not in {some(list(found.used), 3, ' or ')}" if is_tabled else "not in a class folder"
    for path in (path for path in files if path not in known and (is_image(path) or not is_tabled)):
        listing.pass_over(
            path, aside.get(path) or (not is_tabled and folders.reasons.get(path)) or default, files[path]
        )
    for reason, count in Counter(reason.partition(" of ")[0] for reason in aside.values()).items():
        listing.warnings.append(f"{count:,} files are left out, each as {reason}{' of another' * ('it is' in reason)}.")
    if not listing.files:
        raise InputError(f"{source} has no images in class folders. {_LAYOUT} {file_names.advice(listing.to_label)}")
    listing = task.settled(listing, data)
    _require_classes(listing, source, data, to_train)
    listing = groups.settled(listing, found.columns, data, to_train)
    start = f"{posixpath.normpath(data.images or '.')}/" if is_tabled else "./"
    return replace(listing, files=[replace(file, path=_inside(file.path, start)) for file in listing.files])


def _with_splits(
    listing: Listing, folders: Folders, found: Tables, source: str, data: DataParams, to_train: bool
) -> Listing:
    """A table outranks a folder. Splits are known by their names, so what stands beside them must have one too."""
    labels = {file.path: file.label for file in listing.files}
    # A folder that gives the label is no split.
    by_folder = {
        p: s
        for p, s in folders.splits.items()
        if p in labels and not (data.label_pattern and labels[p] in p.split("/")[:1])
    }
    splits = by_folder | found.splits
    if set(map(splits.get, labels)) <= {"val", "test"} and found.used:
        splits = {}
    if data.split_column is None:
        return replace(
            listing,
            files=[
                replace(file, split=None, group=file.group or found.groups.get(file.path)) for file in listing.files
            ],
        )
    strays = {
        path: name for path, name in folders.strays.items() if path in labels and path not in splits and by_folder
    }
    lists = {
        path: posixpath.splitext(posixpath.basename(name))[0] for name, paths in found.members.items() for path in paths
    }
    lists = {path: name for path, name in lists.items() if path not in splits and not data.split_names.get(name)}
    is_partition = sum(map(len, found.members.values())) == len(set().union(*found.members.values()))
    names = sorted(set(strays.values()) - data.split_names.keys())
    if not names and is_partition and _may_be_splits(lists, labels, found):
        names = [name for name, _ in Counter(lists.values()).most_common()]
    if names and to_train:
        raise undecided(
            f"In {source}, {some(names)} may hold a split under a name that Sightmill does not know",
            ("so", naming_splits(names)),
            ("not", setting("split_names", dict.fromkeys(names, "none"))),
        )
    has_rest = "train" not in splits.values() and not found.used
    files = [
        replace(
            f,
            split=f.split or splits.get(f.path, "train" if has_rest and by_folder else None),
            group=f.group or found.groups.get(f.path),
        )
        for f in listing.files
    ]
    said = " and split folders" * bool(
        found.used and by_folder.keys() - found.splits.keys() and "split" not in listing.layout
    )
    lists_said = [
        name
        for name in found.members
        if name not in listing.layout and found.members[name] & found.splits.keys() & labels.keys()
    ]
    return replace(
        listing,
        files=files,
        layout=listing.layout + said + f", with the splits in {some(lists_said, 3, ' and ')}" * bool(lists_said),
    )


def _inside(path: str, start: str) -> str:
    """A place in the snapshot for any path: never above it, and with no hidden part for DVC to pass over."""
    return "/".join(f"_{part}" if part[:1] in ("", ".") else part for part in path.removeprefix(start).split("/"))


def _require_classes(listing: Listing, source: str, data: DataParams, to_train: bool) -> None:
    excluded = task.excluded_labels(data)
    if not (files := [file for file in listing.files if excluded.isdisjoint(classes_in(file.label))]):
        raise InputError(f"data.exclude_labels leaves none of the images in {source}. Take a label off that list.")
    if not to_train:
        return
    if not (training := [file for file in files if file.split in (None, "train")]):
        raise InputError(f"{source} has no training images. Put them in train/CLASS/*, or mark their rows as train.")
    if len(classes := {name for file in training for name in classes_in(file.label)}) < 2:
        advice = f"{_LAYOUT} {file_names.advice(file.path for file in training)}"
        if unused := next((file for file in listing.unlabelled if is_image(file.path)), None):
            advice = f"{unused.path} is not used ({unused.reason}). {advice}"
        if data.exclude_labels or data.label_pattern:
            advice = f"Check data.{'exclude_labels' if data.exclude_labels else 'label_pattern'}."
        found = f"one class, {min(classes)}" if classes else "no class"
        raise InputError(f"{source} has {found}, and a classifier needs two or more. {advice}")
