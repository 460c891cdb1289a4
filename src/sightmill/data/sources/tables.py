"""Read a folder or an archive whose labels are in tables, alone or together with class folders."""

from collections.abc import Mapping
from dataclasses import replace

from sightmill.artifacts import Label, classes_in, written
from sightmill.core import InputError
from sightmill.core.errors import some
from sightmill.core.params.schema import DataParams
from sightmill.data.sources import folder_names, folders, manifest_files, table_search
from sightmill.data.sources.columns import NotAManifest
from sightmill.data.sources.listing import Declined, Listing, class_name, is_image
from sightmill.data.sources.manifest import Manifest
from sightmill.data.sources.trees import Tree

_TO_USE = "To use it, add -S data.images=. or give its own path."


def read(tree: Tree, data: DataParams) -> Listing | Declined:
    chosen, unused = table_search.search(tree, data)
    if not chosen:
        return Declined(list(unused.values()))
    try:
        listing = _with_folders(tree, chosen, data)
    except NotAManifest as error:
        return Declined([error, *unused.values()])
    manifest_files.note_unlisted(listing, tree.files.items(), " or ".join(chosen))
    listing.warnings.extend(f"A table is not used. {error}" for error in unused.values())
    return listing


def _with_folders(tree: Tree, chosen: Mapping[str, Manifest], data: DataParams) -> Listing:
    """A table beside class folders may be their manifest, add a split to them, or be something else."""
    name, first = next(iter(chosen.items()))
    is_plain, is_meant = first.is_plain and "/" not in name, table_search.is_meant(name, first)
    by_folder = _class_folders(tree, only_at_top=is_plain)
    try:
        listed = manifest_files.read(tree, chosen, data)
    except InputError as error:
        raise error if is_plain or not by_folder.files else NotAManifest(str(error)) from None
    labels = {file.path: file.label for file in by_folder.files}
    classes = sorted(set(map(written, labels.values())))
    shares_names = not set(classes).isdisjoint(n for file in listed.files for n in classes_in(file.label))
    if not labels or (data.images and not is_plain):
        return listed
    if is_meant and _add_a_split(by_folder, listed, name):
        if not shares_names:
            raise InputError(
                f"The labels in {tree.name(name)}, such as {written(listed.files[0].label)}, are none of the class "
                f"folders {some(classes)}. Spell them alike, or move it away."
            )
        return _joined(by_folder, listed, name)
    if not is_plain and len(classes) > 1:
        if _only_renames(listed, labels):
            has_splits = any(file.split for file in listed.files) and not by_folder.files[0].split
            lost = ", so they are read and its splits are not" if has_splits else ""
            raise NotAManifest(f"{tree.name(name)} sorts the images as the class folders do{lost}. {_TO_USE}")
        if not all(map(folder_names.is_storage, classes)):
            are_classes = 1 < len(first.classes()) < len(first.rows) or shares_names or first.is_export
            if data.label_column == "auto" and not (is_meant and are_classes):
                raise NotAManifest(f"{tree.name(name)} has other labels than the class folders. {_TO_USE}")
            if not shares_names:
                listed.warnings.append(
                    f"The labels are those in {name}. If the folders {some(classes)} are the classes, move it away."
                )
    if shares_names:
        _require_agreement(listed, labels, tree.name(name), may_lack=not is_plain)
    return listed


def _class_folders(tree: Tree, only_at_top: bool) -> Listing:
    try:
        listing = folders.listing_of(tree)
    except folders.TwoReadings:
        return Listing()
    if only_at_top and any(
        file.label != class_name(file.path.split("/")[bool(file.split)], "") for file in listing.files[:1]
    ):
        return Listing()
    return listing


def _add_a_split(by_folder: Listing, listed: Listing, name: str) -> bool:
    """As in Tiny ImageNet, the class folders are in some split folders and the table is for the others."""
    splits = {file.split for file in by_folder.files}
    tops = {file.path.partition("/")[0] for file in listed.files}
    own = {folder_names.split_in(top) or manifest_files.split_of(name) for top in tops}
    is_apart = {file.path for file in by_folder.files}.isdisjoint(file.path for file in listed.files)
    return is_apart and None not in splits | own and splits.isdisjoint(own)


def _joined(by_folder: Listing, listed: Listing, name: str) -> Listing:
    files = [
        replace(file, split=file.split or manifest_files.split_of(file.path.partition("/")[0] + "/" + name))
        for file in listed.files
    ]
    return replace(
        listed,
        files=by_folder.files + files,
        warnings=by_folder.warnings + listed.warnings,
        layout=f"{by_folder.layout}, and {listed.layout}",
    )


def _only_renames(listed: Listing, labels: Mapping[str, Label]) -> bool:
    """It gives each class folder one label of its own, such as a number."""
    pairs = {(labels.get(file.path), classes_in(file.label)) for file in listed.files}
    by_folder = dict(pairs)
    is_one_to_one = None not in by_folder and len(pairs) == len(by_folder) == len(set(by_folder.values()))
    are_classes = not all(folder_names.is_storage(written(name)) for name in by_folder if name)
    is_swapped = any(label != (folder,) and label[0] in by_folder for folder, label in pairs if label)
    return is_one_to_one and are_classes and not is_swapped


def _require_agreement(listed: Listing, labels: Mapping[str, Label], name: str, may_lack: bool) -> None:
    given: dict[str, set[str]] = {}
    for file in listed.files:
        given.setdefault(file.path, set()).update(classes_in(file.label))
    for path, names in given.items():
        if path in labels and labels[path] not in names:
            raise InputError(
                f"{name} says that {path} is {written(tuple(sorted(names)))}, and its folder says {labels[path]}. "
                "Give the manifest's own path to use it, or move it away to use the folders."
            )
    if not may_lack and (images := sorted(filter(is_image, labels.keys() - given.keys()))):
        raise NotAManifest(f"{name} lacks {images[0]}, which is in a class folder. Give its own path to use it.")
