"""Bring a reader's labels to one task: a name for each image, or a tuple of names for each."""

from collections import defaultdict
from collections.abc import Sequence, Set
from dataclasses import replace

from sightmill.artifacts import classes_in, written
from sightmill.core import InputError
from sightmill.core.params.schema import DataParams
from sightmill.data.sources import label_cells
from sightmill.data.sources.listing import Listing, SourceFile, class_name


def excluded_labels(data: DataParams) -> set[str]:
    return {class_name(name, "data.exclude_labels") for name in data.exclude_labels}


def settled(listing: Listing, data: DataParams) -> Listing:
    """A reader gives a tuple where the source holds a list, of whatever length, and a name elsewhere."""
    listing = _marking_excluded(_without_placeholders(listing), excluded_labels(data))
    several = next((file for file in listing.files if len(classes_in(file.label)) > 1), None)
    if several and data.multi_label is False:
        raise InputError(
            f"{several.path} has the labels {written(several.label)}, and data.multi_label is false. "
            "Give each image one label, or set it to auto."
        )
    if data.multi_label is True:
        listing = replace(listing, files=_joined(listing.files), joins_copies=True)
    elif several:
        listing = replace(listing, files=[replace(file, label=classes_in(file.label)) for file in listing.files])
    else:
        listing = _one_each(listing, is_chosen=data.multi_label is False)
    if data.multi_label == "auto":
        _warn_of_lists(listing)
    if data.multi_label is True or several:
        return replace(listing, layout=f"{listing.layout}, with several labels an image")
    return listing


def _without_placeholders(listing: Listing) -> Listing:
    """A competition's test images may all have one made-up label, such as unknown or -1."""
    if named := [file for file in listing.files if written(file.label).lower() in ("unlabelled", "unlabeled")]:
        listing = _unlabelled(listing, named, f"no label: it is marked {written(named[0].label)}")
    trained = {name for file in listing.files if file.split in (None, "train") for name in classes_in(file.label)}
    for split in ("val", "test"):
        held_out = [file for file in listing.files if file.split == split]
        if len(trained) < 2 or len(labels := {classes_in(file.label) for file in held_out}) != 1:
            continue
        if trained.isdisjoint(label := labels.pop()) and (len(held_out) > 1 or label == ("unknown",)):
            listing.warnings.append(
                f"The {split} images are taken to have no label: all are {written(label)}, and no training image is."
            )
            listing = _unlabelled(listing, held_out, f"no label: every {split} image is {written(label)}")
    return listing


def _unlabelled(listing: Listing, files: Sequence[SourceFile], reason: str) -> Listing:
    for file in files:
        listing.pass_over(file.path, reason, file.content)
    gone = set(map(id, files))
    return replace(listing, files=[file for file in listing.files if id(file) not in gone])


def _marking_excluded(listing: Listing, excluded: Set[str]) -> Listing:
    """An image that the table of examples will leave out keeps only that label, and so has no say in the task."""

    def marked(file: SourceFile) -> SourceFile:
        return replace(file, label=min(names)) if (names := excluded & set(classes_in(file.label))) else file

    return replace(listing, files=list(map(marked, listing.files)))


def _joined(files: Sequence[SourceFile]) -> list[SourceFile]:
    rows = defaultdict(list)
    for file in files:
        rows[file.path].append(file)
    joined = []
    for same in rows.values():
        label = tuple(sorted({name for file in same for name in classes_in(file.label)}))
        group = next((file.group for file in same if file.group), None)
        splits = dict.fromkeys(file.split for file in same if file.split) or [None]
        joined += [replace(same[0], label=label, split=split, group=group) for split in splits]
    return joined


def _one_each(listing: Listing, is_chosen: bool) -> Listing:
    if empty := [file for file in listing.files if not file.label]:
        classes = {name for file in listing.files for name in classes_in(file.label)}
        cause = f"No class is marked for {len(empty):,} of the images, such as {empty[0].path}"
        # As many as an average class has are more likely the good parts than an oversight.
        if not is_chosen and len(empty) * len(classes) >= len(listing.files) - len(empty):
            raise InputError(
                f"{cause}, and none has two. If they show none of the classes, add -S data.multi_label=true. "
                "If they are not labelled yet, add -S data.multi_label=false."
            )
        if not is_chosen:
            listing.warnings.append(
                f"{cause}, so they are taken to have no label yet. If they show none of the classes, "
                "set data.multi_label to true."
            )
        listing = _unlabelled(listing, empty, "no label: no class is marked")
    files = [file if isinstance(file.label, str) else replace(file, label=file.label[0]) for file in listing.files]
    return replace(listing, files=files)


def _warn_of_lists(listing: Listing) -> None:
    if name := label_cells.list_among({name for file in listing.files for name in classes_in(file.label)}):
        listing.warnings.append(
            f"{name!r} is read as one class. If it is a list of labels, set data.multi_label to true; if not, to false."
        )
    first = {file.path: file.label for file in listing.files}
    if repeated := sorted({file.path for file in listing.files if file.label != first[file.path]}):
        listing.warnings.append(
            f"The labels of {len(repeated):,} of the images, such as {repeated[0]}, differ from row to row, which is a "
            "conflict. If each row adds a label, set data.multi_label to true."
        )
