"""Read a source in the one way that accounts for all of it, or refuse it. Nothing is written."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from sightmill.artifacts import classes_in, in_snapshot
from sightmill.core import InputError, addresses
from sightmill.core.errors import some
from sightmill.core.params.schema import DataParams
from sightmill.data.files import archives, trees
from sightmill.data.files.buckets import Listings
from sightmill.data.files.content import Content
from sightmill.data.files.trees import File, Folder
from sightmill.data.sources import (
    binaries,
    choice,
    file_names,
    given_splits,
    good_label,
    groups,
    inventory,
    manifest,
    slices,
    tables,
    task,
)
from sightmill.data.sources.folders import Folders
from sightmill.data.sources.listing import NO_EXAMPLE, UNLISTED, Listing, is_image
from sightmill.data.sources.tables import Tables

_LAYOUT = "Put the images in one folder for each class, CLASS/* or {train,val,test}/CLASS/*, or give a CSV manifest."
_REMEDY = re.compile(r"\. [A-Z].*")


class NoLabels(InputError):
    """Nothing in the source gives one."""


def read(source: Path, data: DataParams, avoid: frozenset[Path] = frozenset(), to_train: bool = True) -> Listing:
    """The dataset in a folder, manifest or archive."""
    listings, name = Listings(), trees.printable(str(source))
    if (top := trees.at(source, avoid, listings)) is None:
        raise InputError(f"{name} does not exist. Give the folder that holds your images, as DATA or data.path.")
    if data.images and addresses.behind(data.images):
        listings.at(data.images)
    if isinstance(top, Folder) or archives.SUFFIX.search(source.name):
        return _read_whole(replace(top, listings=listings) if isinstance(top, Folder) else top, data, to_train)
    if binaries.is_binary(source.name):
        raise InputError(f"{name} is one part of a dataset. Give the folder that holds it.")
    if source.suffix.lower() not in manifest.SUFFIXES:
        raise InputError(
            f"{name} is a file, and not a manifest (.csv, .tsv, .txt, .json, .jsonl, .xml) or a .zip, .tar or "
            f".tar.gz archive. {_LAYOUT}"
        )
    found = tables.read(tree := Folder(str(source.parent), avoid, listings), (), data, only=source.name)
    for table in found.others.values():
        raise table.lack or InputError(_LAYOUT)
    # A manifest may lie anywhere, so only the folders that it takes images from are its own.
    labelled = {file.path for file in found.labelled.files}
    near = sorted(set(map(posixpath.dirname, labelled)))
    paths = [
        posixpath.join(f, child) for f in near for child in sorted(tree.children(f)) if not trees.is_ignored(child)
    ]
    files = {path: tree.get(path) or File(posixpath.join(tree.root, path)) for path in paths}
    folders, aside = Folders(labelled, name, data), inventory.ignored(files, data)
    return _finished(found.labelled, files, aside, folders, found, data, to_train)


def _read_whole(source: Folder | File, data: DataParams, to_train: bool = True) -> Listing:
    """A folder or an archive."""
    tree, aside = inventory.take(source, data)
    if data.unlabelled:
        return _unlabelled({path: file for path, file in tree.files.items() if path not in aside}, tree.name(), data)
    if listing := binaries.read(tree):
        return _finished(listing, {}, {}, Folders((), tree.name(), data), Tables(), data, to_train)
    paths = [path for path in tree.files if path not in aside]
    folders, found = Folders(paths, tree.name(), data), tables.read(tree, aside, data)
    if pattern := data.label_pattern:
        listing = choice.of_labels(file_names.labels(paths, pattern, folders), tree, f"paths (label from {pattern})")
        folders.reasons = dict.fromkeys(paths, "data.label_pattern finds no class in it") | folders.reasons
    else:
        listing = choice.between(tree, folders, found, data)
    listing.warnings.extend(f"A table is not used: {_REMEDY.sub('.', str(error))}" for error in found.unused.values())
    return _finished(listing, tree.files, aside, folders, found, data, to_train)


def _unlabelled(files: Mapping[str, Content], source: str, data: DataParams) -> Listing:
    if not (images := {path: file for path, file in files.items() if is_image(path)}):
        raise InputError(f"{source} holds no images. Give the folder that has them.")
    return Listing(
        layout=f"{len(images):,} images, which get their labels in review",
        joins_copies=data.multi_label is True,
        to_label=images,
        good_label=None if data.good_label == "auto" else data.good_label,
    )


def _finished(
    listing: Listing,
    files: Mapping[str, Content],
    aside: Mapping[str, str],
    folders: Folders,
    found: Tables,
    data: DataParams,
    to_train: bool,
) -> Listing:
    """With its splits, task and groups, and a reason for each file that it does not use."""
    kept = [file for file in listing.files if file.path not in aside]
    kept = [replace(f, group=found.groups[f.path]) if not f.group and f.path in found.groups else f for f in kept]
    listing = given_splits.settled(replace(listing, files=kept), folders, found, data, to_train)
    known = {file.path for file in kept} | {file.path for file in listing.unlabelled} | found.members.keys()
    for path in (path for path in files if path not in known):
        if not listing.tables:
            listing.pass_over(path, aside.get(path) or folders.reasons.get(path, "not in a class folder"), files[path])
        elif is_image(path):
            reason = aside.get(path) or f"{UNLISTED} {some(listing.tables, 3, ' or ')}"
            listing.pass_over(path, reason, files[path])
    _say_what_is_aside(listing, aside)
    if not (listing := good_label.given_to_the_rest(listing, folders.splits, data)).files:
        advice = f"{_LAYOUT} {file_names.advice(listing.to_label)}"
        if to_train and listing.to_label:
            advice = f"To label them, use `sightmill review` on that folder. {good_label.offer('good')} {advice}"
        raise NoLabels(f"{folders.source} has no images in class folders. {advice}")
    listing = task.settled(listing, data)
    _require_images(listing, folders.source, data, to_train)
    listing = good_label.settled(listing, folders.source, data) if to_train else listing
    listing = groups.settled(listing, found.columns, data, to_train)
    listing = slices.settled(listing, found.columns, data)
    start = f"{posixpath.normpath(data.images or '.')}/" if listing.tables else "./"
    places = ((file, in_snapshot(file.path.removeprefix(start))) for file in listing.files)
    moved = (replace(file, path=path) if path != file.path else file for file, path in places)
    unlabelled = [replace(file, path=addresses.behind(file.path) or file.path) for file in listing.unlabelled]
    return replace(listing, files=list(moved), unlabelled=unlabelled)


def _say_what_is_aside(listing: Listing, aside: Mapping[str, str]) -> None:
    by_kind = defaultdict(list)
    for path, reason in aside.items():
        by_kind[reason.partition(" of ")[0]].append(f"{path} ({reason.removeprefix(f'{NO_EXAMPLE}: ')})")
    listing.warnings.extend(
        f"Not used as examples: {len(files):,} of the files, such as {files[0]}." for files in by_kind.values()
    )


def _require_images(listing: Listing, source: str, data: DataParams, to_train: bool) -> None:
    excluded = task.names_left_out(data)
    if not (files := [file for file in listing.files if excluded.isdisjoint(classes_in(file.label))]):
        raise InputError(f"data.exclude_labels leaves none of the images in {source}. Take a label off that list.")
    if not to_train:
        return
    if not (training := [file for file in files if file.split in (None, "train")]):
        raise InputError(f"{source} has no training images. Put them in train/CLASS/*, or mark their rows as train.")
    classes = task.classes_used((file.label for file in training), data)
    if len(classes) > 1:
        return
    # One label is taken for the good one only if nothing suggests that the others were lost in the reading.
    unused = [file for file in listing.unlabelled if file.path in listing.to_label]
    is_doubtful = len(unused) >= len(files) or data.label_pattern or file_names.hold_labels(f.path for f in training)
    if not classes or (data.good_label == "auto" and is_doubtful):
        advice = f"{_LAYOUT} {file_names.advice(file.path for file in training)}"
        if unused:
            advice = f"{unused[0].path} is not used ({unused[0].reason}). {advice}"
        if keys := [key for key in ("exclude_labels", "rename_labels", "label_pattern") if getattr(data, key)]:
            advice = f"Check data.{keys[0]}."
        found = f"one class, {min(classes)}" if classes else "no class"
        offer = "".join(f" {good_label.offer(name)}" for name in classes)
        raise InputError(f"{source} has {found}, and a classifier needs two or more. {advice}{offer}")
