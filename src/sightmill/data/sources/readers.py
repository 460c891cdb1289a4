"""Recognise a dataset's layout, and list its files with their labels. Nothing is written."""

import re
import unicodedata
from dataclasses import replace
from pathlib import Path

from sightmill.artifacts.index import Index
from sightmill.core import storage
from sightmill.core.errors import InputError
from sightmill.core.params.schema import DataParams
from sightmill.core.workspace import OWNED_FOLDERS, Workspace
from sightmill.data import snapshot
from sightmill.data.sources import archives, binaries, folders, manifest, manifest_files, sample, trees
from sightmill.data.sources.listing import Listing
from sightmill.data.sources.trees import DiskFile, Folder, Tree, printable

SAMPLE = "sample:digits"
_LAYOUT = "Put the images in one folder for each class, CLASS/* or {train,val,test}/CLASS/*, or give a CSV manifest."
_OVERWRITTEN = "is in a folder that Sightmill overwrites. Move the images, or use another -w DIR."


def is_absent(data: DataParams, workspace: Workspace) -> bool:
    return data.path != SAMPLE and not workspace.resolve(data.path).exists()


def snapshot_stands_in(data: DataParams, workspace: Workspace) -> bool:
    """The source is not here, as in a clone, and the snapshot is a whole copy of it under the same settings."""
    if not (is_absent(data, workspace) and workspace.ingested_params.is_file() and workspace.index.is_file()):
        return False
    ingested = storage.load(workspace.ingested_params, dict)
    same = all(ingested.get(f"data.{key}") == value for key, value in data.model_dump(exclude={"max_skipped"}).items())
    return same and all((workspace.images / e.path).is_file() for e in storage.load(workspace.index, Index).files)


def scan(data: DataParams, workspace: Workspace) -> Listing:
    """The dataset that a workspace's params name."""
    if data.path == SAMPLE:
        sample.write_digits(workspace.cache("digits"))
        return read(workspace.cache("digits"), data)
    source = workspace.resolve(data.path)
    owned = frozenset(workspace.home / name for name in OWNED_FOLDERS)
    if source.is_dir() and workspace.home.is_relative_to(source.resolve()):
        raise InputError(
            f"The workspace {workspace.home} would be inside the images, where Sightmill never writes. "
            "Choose a folder outside them with -w DIR."
        )
    _refuse_owned({source}, owned)
    if is_absent(data, workspace) and workspace.dvc_lock.is_file() and not workspace.index.is_file():
        raise InputError(f"{source} does not exist. In a clone, fetch the snapshot with `dvc pull`; or set data.path.")
    if archives.is_archive(source):
        code = [storage.file_digest(path) for path in sorted(Path(__file__).parent.glob("*.py"))]
        key = storage.digest(trees.stamp_of(source.stat()), data.model_dump(exclude={"max_skipped"}), code)
        return snapshot.recall(key, workspace) or replace(read(source, data), key=key)
    listing = read(source, data, owned)
    _refuse_owned({file.content.location.parent for file in listing.files if isinstance(file.content, DiskFile)}, owned)
    return listing


def read(source: Path, data: DataParams, avoid: frozenset[Path] = frozenset()) -> Listing:
    """The dataset in a folder, manifest or archive."""
    if not source.exists():
        raise InputError(f"{source} does not exist. Give the folder that holds your images, as DATA or data.path.")
    if Workspace.at(source).exists():
        raise InputError(f"{source} is a Sightmill workspace, not a dataset. Give the folder that holds your images.")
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
    _require_classes(listing, source)
    if data.group_column not in ("auto", None) and not any(file.group for file in listing.files):
        raise InputError(
            f"data.group_column is {data.group_column}, but {source} gives no image a group in such a column. "
            "Use a manifest that does, or set it to auto and find groups in file names with data.group_pattern."
        )
    return _grouped(listing, data.group_pattern) if data.group_pattern else listing


def _refuse_owned(places: set[Path], owned: frozenset[Path]) -> None:
    for place in sorted(places):
        real = place.resolve()
        if any(real.is_relative_to(folder) for folder in owned):
            raise InputError(f"{place} {_OVERWRITTEN}")


def _read_tree(tree: Tree, data: DataParams) -> Listing:
    if listing := binaries.read(tree):
        return listing
    if "batches.meta" in tree.files:
        raise InputError(f"{tree.name()} is CIFAR's Python version, whose files can run code. Use its binary version.")
    manifests, passed_over = _manifests(tree, data)
    if manifests:
        return _manifest_or_folders(tree, manifest_files.read(tree, manifests, data), next(iter(manifests)))
    inner = _wrapped(tree)
    listing = _read_tree(inner, data) if inner else folders.read(tree)
    if passed_over and len({file.label for file in listing.files}) < 2:
        raise passed_over[0]
    listing.warnings.extend(f"A table is not used. {error}" for error in passed_over)
    return listing


def _wrapped(tree: Tree) -> Tree | None:
    """The one folder that holds everything, unless it is itself a class or a split."""
    tops = {path.partition("/")[0] for path in tree.files if "/" in path}
    if len(tops) != 1 or any(file.split for file in folders.read(tree).files):
        return None
    inner = tree.under(tops.pop())
    holds_more = any("/" in p or binaries.is_binary(p) or p.lower().endswith(manifest.SUFFIXES) for p in inner.files)
    return inner if holds_more or "batches.meta" in inner.files else None


def _manifests(tree: Tree, data: DataParams) -> tuple[dict[str, manifest.Manifest], list[InputError]]:
    """The manifests in the top folder, and why its other tables are not."""
    found, passed_over = {}, list[InputError]()
    for name in tree.files:
        # Kaggle's sample_submission.csv has a manifest's columns, and made-up labels.
        if "/" not in name and name.lower().endswith(manifest.SUFFIXES) and "submission" not in name.lower():
            try:
                found[name] = manifest.parse(trees.read(tree, name), tree.name(name), data)
            except manifest.NoHeader as error:
                passed_over.append(error)
    if len(found) > 1 and not all(map(manifest_files.split_of, found)):
        raise InputError(f"{tree.name()} has several manifests: {', '.join(found)}. Give the path of the one to use.")
    return found, passed_over


def _manifest_or_folders(tree: Tree, listed: Listing, name: str) -> Listing:
    """A table beside class folders may be their manifest, or something else, such as predictions."""
    sorted_by_folder = folders.read(tree)
    labels = {file.path: file.label for file in sorted_by_folder.files}
    if not set(labels.values()) & {file.label for file in listed.files}:
        return listed
    for file in listed.files:
        if labels.get(file.path, file.label) != file.label:
            raise InputError(
                f"{tree.name(name)} says that {file.path} is {file.label}, and its folder says {labels[file.path]}. "
                "Give the manifest's own path to use it, or move it away to use the folders."
            )
    unlisted = labels.keys() - {file.path for file in listed.files}
    if images := sorted(filter(manifest_files.IMAGE_SUFFIX.search, unlisted)):
        sorted_by_folder.warnings.append(f"{name} is not used, as it lacks {images[0]}. Give its own path to use it.")
        return sorted_by_folder
    return listed


def _require_classes(listing: Listing, source: Path) -> None:
    if not listing.files:
        raise InputError(f"{source} has no images in class folders. {_LAYOUT}")
    labels = sorted({file.label for file in listing.files if file.split in (None, "train")})
    if not labels:
        raise InputError(f"{source} has no training images. Put them in train/CLASS/*, or mark their rows as train.")
    if len(labels) == 1:
        raise InputError(f"{source} has one class, {labels[0]}, and a classifier needs two or more. {_LAYOUT}")


def _grouped(listing: Listing, pattern: str) -> Listing:
    files, compiled = [], re.compile(pattern)
    for file in listing.files:
        path = unicodedata.normalize("NFC", file.path)
        match = compiled.search(path if "/" in pattern else path.rpartition("/")[2])
        files.append(replace(file, group=file.group or (match[min(1, compiled.groups)] if match else None) or None))
    loose = [file.path for file in files if file.group is None]
    if len(loose) == len(files):
        raise InputError(f"data.group_pattern {pattern} matches no file name, such as {loose[0]}. Correct it.")
    if loose:
        listing.warnings.append(
            f"data.group_pattern does not match {len(loose):,} of the files, such as {loose[0]}. They are in no group."
        )
    return replace(listing, files=files)
