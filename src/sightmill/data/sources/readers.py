"""Recognise a dataset's layout, and list its files with their labels. Nothing is written."""

import re
import unicodedata
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from sightmill.core import InputError
from sightmill.core.params.schema import DataParams
from sightmill.data.sources import archives, binaries, folders, manifest, manifest_files, tables, trees
from sightmill.data.sources.listing import Declined, Listing
from sightmill.data.sources.trees import Folder, Tree, printable

_LAYOUT = "Put the images in one folder for each class, CLASS/* or {train,val,test}/CLASS/*, or give a CSV manifest."


def read(source: Path, data: DataParams, avoid: frozenset[Path] = frozenset(), to_train: bool = True) -> Listing:
    """The dataset in a folder, manifest or archive."""
    if not source.exists():
        raise InputError(f"{source} does not exist. Give the folder that holds your images, as DATA or data.path.")
    if source.is_dir():
        listing = _read_tree(Folder(source, avoid), data)
    elif archives.is_archive(source):
        listing = _read_tree(archives.open_archive(source), data)
    elif source.suffix.lower() in manifest.SUFFIXES:
        tree = Folder(source.parent, avoid)
        parsed = manifest.parse(trees.read(tree, source.name), tree.name(source.name), data)
        listing = manifest_files.read(tree, {printable(source.name): parsed}, data)
    elif binaries.is_binary(source.name):
        raise InputError(f"{source} is one part of a dataset. Give the folder that holds it.")
    else:
        raise InputError(
            f"{source} is a file, and not a .csv or .tsv manifest or a .zip, .tar or .tar.gz archive. {_LAYOUT}"
        )
    _require_classes(listing, source, to_train)
    if data.group_column not in ("auto", None) and not any(file.group for file in listing.files):
        raise InputError(
            f"data.group_column is {data.group_column}, but {source} gives no image a group in such a column. "
            "Use a manifest that does, or set it to auto and find groups in file names with data.group_pattern."
        )
    return _grouped(listing, data.group_pattern) if data.group_pattern else listing


def _read_tree(tree: Tree, data: DataParams) -> Listing:
    passed_over: list[InputError] = []
    for reader in READERS:
        if isinstance(listing := reader(tree, data), Listing):
            break
        passed_over += listing.near_misses
    else:
        listing = folders.listing_of(tree)
    if passed_over and len({file.label for file in listing.files}) < 2:
        raise passed_over[0]
    listing.warnings.extend(f"A table is not used. {error}" for error in passed_over)
    return listing


def _read_wrapped(tree: Tree, data: DataParams) -> Listing | Declined:
    """One folder holds everything, and is itself neither a class nor a split."""
    tops = {path.partition("/")[0] for path in tree.files if "/" in path}
    if len(tops) != 1 or any(file.split for file in folders.listing_of(tree).files):
        return Declined()
    inner = tree.under(tops.pop())
    holds_more = any("/" in p or binaries.is_binary(p) or p.lower().endswith(manifest.SUFFIXES) for p in inner.files)
    return _read_tree(inner, data) if holds_more or "batches.meta" in inner.files else Declined()


# The first that recognises a source reads it. What all of them decline is read as class folders.
READERS: tuple[Callable[[Tree, DataParams], Listing | Declined], ...] = (binaries.read, tables.read, _read_wrapped)


def _require_classes(listing: Listing, source: Path, to_train: bool) -> None:
    if not listing.files:
        raise InputError(f"{source} has no images in class folders. {_LAYOUT}")
    if not to_train:
        return
    labels = sorted({file.label for file in listing.files if file.split in (None, "train")})
    if not labels:
        raise InputError(f"{source} has no training images. Put them in train/CLASS/*, or mark their rows as train.")
    if len(labels) == 1:
        raise InputError(f"{source} has one class, {labels[0]}, and a classifier needs two or more. {_LAYOUT}")


def group_in(path: str, pattern: str) -> str | None:
    path = unicodedata.normalize("NFC", path)
    match = re.search(pattern, path if "/" in pattern else path.rpartition("/")[2])
    return (match[min(1, match.re.groups)] if match else None) or None


def _grouped(listing: Listing, pattern: str) -> Listing:
    files = [replace(file, group=file.group or group_in(file.path, pattern)) for file in listing.files]
    loose = [file.path for file in files if file.group is None]
    if len(loose) == len(files):
        raise InputError(f"data.group_pattern {pattern} matches no file name, such as {loose[0]}. Correct it.")
    if loose:
        listing.warnings.append(
            f"data.group_pattern does not match {len(loose):,} of the files, such as {loose[0]}. They are in no group."
        )
    return replace(listing, files=files)
