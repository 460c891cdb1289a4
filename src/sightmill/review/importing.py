"""`review --import`: decisions that were made elsewhere, from a table of paths and labels."""

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from sightmill.artifacts import Label, Task, classes_in, written
from sightmill.core import InputError, progress
from sightmill.core.params import file as params_file
from sightmill.data import labels
from sightmill.data.files import trees
from sightmill.data.files.content import Unreadable
from sightmill.data.sources import readers
from sightmill.data.sources.listing import Listing
from sightmill.inference import normalise
from sightmill.review.desk import Choice, Desk
from sightmill.review.waiting import hash_of

_NOTHING = "Nothing was imported."


@dataclass(frozen=True)
class Imported:
    new: int
    # Rows that say what is decided already.
    unchanged: int


def take(desk: Desk, table: Path) -> Imported:
    """All of its rows, or none."""
    if table.suffix.lower() not in (".csv", ".tsv", ".txt") or not table.is_file():
        raise InputError(f"--import {table} is not a CSV file. Give one with the columns path and label.")
    listing, given = _read(desk, table), defaultdict[str, set[Label]](set)
    for file in listing.skipped:
        raise InputError(f"In {table}, {file.path} cannot be used: {file.reason}. {_NOTHING}")
    spellings = {labels.plain_name(name): name for name in desk.classes()}
    for row in progress.track(listing.files, "Reading images", len(listing.files)):
        try:
            normalise.describe(content := b"".join(row.content.chunks()))
        except (Unreadable, normalise.UnreadableImage) as error:
            raise InputError(f"In {table}, {row.path} cannot be read: {error}. {_NOTHING}") from None
        desk.waiting.found.setdefault(digest := hash_of(content), path := Path(str(trees.on_disk(row.content))))
        names = [
            n if n in spellings.values() else spellings.get(labels.plain_name(n), n) for n in classes_in(row.label)
        ]
        given[digest].add(tuple(sorted(names)))
        if len(given[digest]) > 1:
            both = " and ".join(sorted(map(written, given[digest])))
            raise InputError(f"In {table}, {path} and its copies are labelled {both}. Give it one label. {_NOTHING}")
    choices = [Choice(desk.item(digest), label) for digest, [label] in given.items()]
    changed = [c for c in choices if c.item.label is None or classes_in(c.item.label) != c.label]
    desk.decide(changed, insist=True)
    return Imported(len(changed), len(choices) - len(changed))


def _read(desk: Desk, table: Path) -> Listing:
    """Paths start from the table's folder, or else from the workspace's images."""
    own = params_file.load_part(desk.workspace.params, "data.").data
    settings: dict[str, object] = {"multi_label": desk.task is Task.SEVERAL_LABELS, "encoding": own.encoding}
    settings |= {"split_column": None, "group_column": None, "slice_columns": []}

    def from_folder(images: Path | None) -> Listing:
        data = {f"data.{key}": value for key, value in (settings | {"images": images and str(images)}).items()}
        return readers.read(table, params_file.check_part(data, "data.").data, to_train=False)

    try:
        return from_folder(None)
    except InputError as error:
        try:
            return from_folder(desk.workspace.resolve(own.path))
        except InputError:
            raise InputError(f"{error} {_NOTHING}") from None
