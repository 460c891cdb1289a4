"""Bring a reading's labels to one spelling, and to one task: a name for each image, or a tuple of names for each."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence, Set
from dataclasses import replace

from sightmill.artifacts import Label, classes_in, written
from sightmill.core import InputError
from sightmill.core.errors import some
from sightmill.core.params.schema import DataParams
from sightmill.data.sources import label_cells
from sightmill.data.sources.listing import Listing, SourceFile, class_name, setting, undecided

# Letters of other alphabets that cannot be told from Latin ones.
_AS_LATIN = str.maketrans("\u0430\u0435\u043e\u0440\u0441\u0443\u0445\u0456\u03bf", "aeopcyxio")


def excluded_labels(data: DataParams) -> set[str]:
    return {class_name(name, "data.exclude_labels") for name in data.exclude_labels}


def names_left_out(data: DataParams) -> set[str]:
    """As a source may have them: the excluded labels, and the old names of those."""
    excluded = excluded_labels(data)
    return excluded | {old for old, new in data.renames.items() if new in excluded}


def classes_used(labels: Iterable[Label], data: DataParams) -> set[str]:
    """What the table of examples will make of a source's labels."""
    names = {name for label in labels for name in classes_in(label)} - names_left_out(data)
    return {data.renames.get(name, name) for name in names}


def settled(listing: Listing, data: DataParams) -> Listing:
    """A reader gives a tuple where the source holds a list, of whatever length, and a name elsewhere."""
    listing = _spelt_alike(listing, excluded := names_left_out(data))
    listing = _marking_excluded(_without_placeholders(listing), excluded)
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
        _require_one_row_each(listing)
    if data.multi_label is True or several:
        return replace(listing, layout=f"{listing.layout}, with several labels an image")
    return listing


def _spelt_alike(listing: Listing, excluded: Set[str]) -> Listing:
    """Names that differ only in how they were typed are one class, under its plainest and commonest spelling."""
    counts, spellings = Counter(name for file in listing.files for name in classes_in(file.label)), defaultdict(list)
    keys = {name: _as_read(name) for name in counts}
    # Where only one word has these letters with accents, the word without them is the same one.
    accented = Counter(_unaccented(key) for key in set(keys.values()) if not key.isascii())
    for name in sorted(counts, key=lambda n: (n not in excluded, not n.isascii(), -counts[n], not n.islower(), n)):
        plain = _unaccented(keys[name])
        spellings[plain if len(plain) > 3 and plain.isascii() and accented[plain] == 1 else keys[name]].append(name)
    if not (renamed := {name: names[0] for names in spellings.values() for name in names[1:]}):
        return listing
    listing.warnings.append(f"Read as one class: {some([f'{a!r} as {b!r}' for a, b in renamed.items()], 8)}.")

    def respelt(label: Label) -> Label:
        names = sorted({renamed.get(name, name) for name in classes_in(label)})
        return names[0] if isinstance(label, str) else tuple(names)

    return replace(listing, files=[replace(file, label=respelt(file.label)) for file in listing.files])


def _as_read(name: str) -> str:
    """A single letter keeps its case, since a set of letters may have both."""
    text = "".join(c for c in unicodedata.normalize("NFKC", name) if unicodedata.category(c) != "Cf")
    if len(text) == 1:
        return text
    text = re.sub(r"(?<=\w)[-_\s]+(?=\w)", " ", re.sub(r"^(-?\d+)\.0$", r"\1", text.casefold()))
    return text.translate(_AS_LATIN)


def _unaccented(text: str) -> str:
    return "".join(c for c in unicodedata.normalize("NFD", text) if not unicodedata.combining(c))


def _without_placeholders(listing: Listing) -> Listing:
    """A competition's test images may all have one made-up label, such as unknown or -1."""
    if named := [file for file in listing.files if str(file.label).lower() in label_cells.PLACEHOLDERS]:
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
        # As many as an average class has are more likely the good parts than an oversight.
        if not is_chosen and len(empty) * len(classes) >= len(listing.files) - len(empty):
            raise undecided(
                f"No class is marked for {len(empty):,} of the images, such as {empty[0].path}, and none has two",
                ("they show none of the classes", setting("multi_label", "true")),
                ("they are not labelled yet", setting("multi_label", "false")),
            )
        listing = _unlabelled(listing, empty, "no label: no class is marked")
    files = [file if isinstance(file.label, str) else replace(file, label=file.label[0]) for file in listing.files]
    return replace(listing, files=files)


def _require_one_row_each(listing: Listing) -> None:
    """A few rows that differ are mistakes, which the audit leaves out."""
    first = {file.path: file.label for file in listing.files}
    repeated = sorted({file.path for file in listing.files if file.label != first[file.path]})
    if len(repeated) > max(2, len(first) / 20):
        raise undecided(
            f"The labels of {len(repeated):,} of the images, such as {repeated[0]}, differ from row to row",
            ("each row adds a label", setting("multi_label", "true")),
            ("they are in conflict, and to be left out", setting("multi_label", "false")),
        )
