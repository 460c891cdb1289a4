"""List the files that manifests name, and the images beside them that they leave out."""

import os
import posixpath
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

from sightmill.artifacts import Skipped
from sightmill.core import InputError
from sightmill.core.params.schema import DataParams
from sightmill.data.sources import folder_names, trees
from sightmill.data.sources.finder import Finder
from sightmill.data.sources.listing import Content, Listing, SourceFile, is_image
from sightmill.data.sources.manifest import Manifest, Row
from sightmill.data.sources.trees import DiskFile, Tree


def read(tree: Tree, manifests: Mapping[str, Manifest], data: DataParams) -> Listing:
    """Several manifests are named after their splits, as train.csv and test.csv are, or lie in their folders."""
    listing = Listing(layout=f"{' and '.join(manifests)} ({next(iter(manifests.values())).reading})")
    files: dict[tuple[object, ...], SourceFile] = {}
    for name, manifest in manifests.items():
        listing.warnings.extend(warning for warning in manifest.warnings if warning not in listing.warnings)
        rows = manifest.rows
        if len(manifests) > 1 or "/" in name:
            split = split_of(name)
            rows = [replace(row, split=row.split or split) for row in rows]
        for file in _files(tree, name, rows, data, listing):
            files[file.path, file.label, file.split, file.group] = file
    # In name order, so that sorting the rows changes nothing.
    listing.files.extend(files[key] for key in sorted(files, key=str))
    return _split_by_folder(listing, manifests)


def split_of(name: str) -> str | None:
    folder, _, file = name.rpartition("/")
    return folder_names.split_in(folder) or folder_names.split_in(posixpath.splitext(file)[0])


def note_unlisted(listing: Listing, files: Iterable[tuple[str, Content]], manifests: str) -> None:
    known = {*(_identity(file.content) for file in listing.files), *map(_identity, listing.to_label.values())}
    unlisted = [(path, content) for path, content in files if is_image(path) and _identity(content) not in known]
    for path, content in unlisted:
        listing.pass_over(path, f"no label: it is not in {manifests}", content)
    if unlisted:
        listing.warnings.append(
            f"Not in {manifests}, so not used: {len(unlisted):,} of the images, such as {unlisted[0][0]}."
        )


def neighbours(listing: Listing) -> Iterable[tuple[str, Content]]:
    """A manifest may lie anywhere, so only the folders that it takes images from are its own."""
    on_disk = ((file.path, file.content.text) for file in listing.files if isinstance(file.content, DiskFile))
    for shown, folder in sorted({(posixpath.dirname(path), posixpath.dirname(text)) for path, text in on_disk}):
        for name in sorted(trees.Folder(DiskFile(folder).location).children("")):
            if not trees.is_ignored(name):
                yield posixpath.join(shown, trees.printable(name)), DiskFile(posixpath.join(folder, name))


def _identity(content: Content) -> object:
    return os.path.abspath(content.text) if isinstance(content, DiskFile) else id(content)  # noqa: PTH100


def _files(tree: Tree, name: str, rows: Sequence[Row], data: DataParams, listing: Listing) -> Iterable[SourceFile]:
    # A manifest in a folder such as annotations/ names images outside it.
    folder = posixpath.dirname(name)
    if folder and not any(map(is_image, tree.under(folder).files)):
        folder = ""
    start = posixpath.join(folder, data.images or "")
    images = tree.under(start) if start else tree
    finder = Finder(images, tree.name(name))
    # Where no row of the test split has a label, it is a competition's list of images to predict.
    labelled_splits = {row.split for row in rows if row.label} | {"train", None}
    labelled = [row for row in rows if row.label is not None and row.split in labelled_splits]
    found = finder.find_all(labelled)
    if labelled and not any(found):
        raise InputError(
            f"None of the files that {tree.name(name)} names, such as {labelled[0].path!r} on {labelled[0].place}, is "
            f"under {images.name()}. Name their folder with -S data.images=DIR, or the column that holds "
            "their paths with -S data.path_column=NAME."
        )
    for row, file in zip(labelled, found, strict=True):
        if file is None:
            listing.skipped.append(Skipped(row.path, f"no such file ({row.place})"))
        elif row.label is not None:
            yield SourceFile(file[1], _inside(posixpath.join(folder, file[0])), row.label, row.split, row.group)
    others = [replace(row, label=None) for row in rows if row.label is None or row.split not in labelled_splits]
    seen = {file[0] for file in found if file}
    for row, file in zip(others, finder.find_all(others), strict=True):
        if file is None:
            listing.unlabelled.append(Skipped(row.path, f"no label on {row.place}"))
        elif file[0] not in seen:
            seen.add(file[0])
            listing.pass_over(posixpath.join(folder, file[0]), f"no label on {row.place}", file[1])


def _split_by_folder(listing: Listing, manifests: Mapping[str, Manifest]) -> Listing:
    """For images in train/ and test/ whose rows give no split."""
    splits = {top: folder_names.split_in(top) for top in {file.path.partition("/")[0] for file in listing.files}}
    are_split = None not in splits.values() and {"train"} < set(splits.values())
    if not are_split or any(file.split or "/" not in file.path for file in listing.files):
        return listing
    # A plain manifest has a column for that, and Hugging Face's metadata.csv leaves it to the folders.
    if any(manifest.is_plain and name.lower() != "metadata.csv" for name, manifest in manifests.items()):
        listing.warnings.append(
            f"The images in {' and '.join(sorted(splits))} are split afresh. To keep them apart, add a split column."
        )
        return listing
    files = [replace(file, split=splits[file.path.partition("/")[0]]) for file in listing.files]
    return replace(listing, files=files, layout=f"{listing.layout} and split folders")


def _inside(path: str) -> str:
    """A place in the snapshot for any path: never above it, and with no hidden part for DVC to pass over."""
    return "/".join(f"_{part}" if part.startswith(".") or not part else part for part in path.split("/"))
