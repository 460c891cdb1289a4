"""Recognise a dataset's layout, and list its files with their labels. Nothing is written."""

from collections.abc import Callable
from pathlib import Path

from sightmill.artifacts import classes_in
from sightmill.core import InputError
from sightmill.core.params.schema import DataParams
from sightmill.data.sources import (
    archives,
    binaries,
    file_names,
    folder_names,
    folders,
    manifest,
    manifest_files,
    table_search,
    tables,
    task,
)
from sightmill.data.sources.columns import NoPaths
from sightmill.data.sources.listing import Declined, Listing, is_image
from sightmill.data.sources.trees import Folder, Tree, printable

_LAYOUT = "Put the images in one folder for each class, CLASS/* or {train,val,test}/CLASS/*, or give a CSV manifest."


def read(source: Path, data: DataParams, avoid: frozenset[Path] = frozenset(), to_train: bool = True) -> Listing:
    """The dataset in a folder, manifest or archive."""
    if not source.exists():
        raise InputError(f"{source} does not exist. Give the folder that holds your images, as DATA or data.path.")
    if source.is_dir():
        listing = _read_tree(Folder(source, avoid), data)
    elif archives.is_archive(source):
        listing = _read_tree(archives.open_archive(source, data.encoding), data)
    elif source.suffix.lower() in manifest.SUFFIXES:
        listing = _read_manifest(Folder(source.parent, avoid), source.name, data)
    elif binaries.is_binary(source.name):
        raise InputError(f"{source} is one part of a dataset. Give the folder that holds it.")
    else:
        raise InputError(
            f"{source} is a file, and not a manifest (.csv, .tsv, .txt, .json, .jsonl, .xml) or a .zip, .tar or "
            f".tar.gz archive. {_LAYOUT}"
        )
    if not listing.files:
        advice = file_names.advice(file.path for file in listing.unlabelled)
        raise InputError(f"{source} has no images in class folders. {_LAYOUT} {advice}")
    listing = task.settled(listing, data)
    _require_classes(listing, source, data, to_train)
    if data.group_column not in ("auto", None) and not any(file.group for file in listing.files):
        raise InputError(
            f"data.group_column is {data.group_column}, but {source} gives no image a group in such a column. "
            "Use a manifest that does, or set it to auto and find groups in file names with data.group_pattern."
        )
    if data.group_pattern:
        listing = file_names.grouped(listing, data.group_pattern)
    return file_names.with_copies_grouped(listing)


def _read_manifest(tree: Tree, name: str, data: DataParams) -> Listing:
    listing = manifest_files.read(tree, {printable(name): manifest.parse(tree, name, data)}, data)
    manifest_files.note_unlisted(listing, manifest_files.neighbours(listing), printable(name))
    if data.label_pattern:
        listing.warnings.append(f"data.label_pattern is not used, since {printable(name)} gives the labels.")
    return listing


def _read_tree(tree: Tree, data: DataParams) -> Listing:
    if data.label_pattern and not _wrapper(tree):
        listing = file_names.read(tree, data.label_pattern)
        unused = table_search.tables_in(tree)
        listing.warnings.extend(f"{name} is not used, since data.label_pattern gives the labels." for name in unused)
        return listing
    passed_over: list[InputError] = []
    for reader in (_read_wrapped,) if data.label_pattern else READERS:
        if isinstance(found := reader(tree, data), Listing):
            break
        passed_over += found.near_misses
    else:
        found = folders.listing_of(tree)
    # A table that nearly served says more than the folders that are left do.
    classes = {name for file in found.files for name in classes_in(file.label)}
    of_images = [error for error in passed_over if not isinstance(error, NoPaths)]
    if (passed_over and len(classes) < 2) or (of_images and all(map(folder_names.is_storage, classes))):
        raise (of_images or passed_over)[0]
    found.warnings.extend(f"A table is not used. {error}" for error in passed_over)
    return found


def _read_wrapped(tree: Tree, data: DataParams) -> Listing | Declined:
    if not (wrapper := _wrapper(tree)):
        return Declined()
    listing = _read_tree(tree.under(wrapper), data)
    for path, content in tree.files.items():
        if is_image(path) and not path.startswith(f"{wrapper}/"):
            listing.pass_over(f"../{path}", f"no label: it is outside {wrapper}", content)
    return listing


def _wrapper(tree: Tree) -> str | None:
    """One folder that holds all the labelled images, and is itself neither a class nor a split."""
    tops = {path.partition("/")[0] for path in tree.files if "/" in path}
    if len(tops := tops if len(tops) == 1 else set(folders.top_folders(tree.files))) != 1:
        return None
    if folders.split_folders(tree.files):
        return None
    inner = tree.under(top := tops.pop())
    holds_more = any("/" in path or binaries.is_binary(path) or path == "batches.meta" for path in inner.files)
    return top if holds_more or table_search.tables_in(inner) else None


# The first that recognises a source reads it. What all of them decline is read as class folders.
READERS: tuple[Callable[[Tree, DataParams], Listing | Declined], ...] = (binaries.read, tables.read, _read_wrapped)


def _require_classes(listing: Listing, source: Path, data: DataParams, to_train: bool) -> None:
    excluded = task.excluded_labels(data)
    if not (files := [file for file in listing.files if excluded.isdisjoint(classes_in(file.label))]):
        raise InputError(f"data.exclude_labels leaves none of the images in {source}. Take a label off that list.")
    if not to_train:
        return
    if not (training := [file for file in files if file.split in (None, "train")]):
        raise InputError(f"{source} has no training images. Put them in train/CLASS/*, or mark their rows as train.")
    if len(classes := {name for file in training for name in classes_in(file.label)}) < 2:
        advice = f"{_LAYOUT} {file_names.advice(file.path for file in training)}"
        advice = " ".join(listing.warnings[:2]) or advice
        if data.exclude_labels or data.label_pattern:
            advice = f"Check data.{'exclude_labels' if data.exclude_labels else 'label_pattern'}."
        found = f"one class, {min(classes)}" if classes else "no class"
        raise InputError(f"{source} has {found}, and a classifier needs two or more. {advice}")
