"""`review --import`: decisions that were made elsewhere, from a table of paths and labels."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from sightmill.artifacts import Label, Task, as_given, classes_in, renamed, written
from sightmill.core import InputError, addresses, progress
from sightmill.core.params import file as params_file
from sightmill.data import labels, renaming
from sightmill.data.files import trees
from sightmill.data.files.content import Unreadable
from sightmill.data.sources import delimited, readers
from sightmill.data.sources.listing import Listing
from sightmill.inference import normalise
from sightmill.inference.classifier import label_in
from sightmill.review.desk import Choice, Desk
from sightmill.review.waiting import hash_of

_NOTHING = "Nothing was imported."


@dataclass(frozen=True)
class Imported:
    new: int
    # Rows that say what is decided already.
    unchanged: int
    new_classes: list[str]


def take(desk: Desk, table: Path, encoding: str | None) -> Imported:
    """All of its rows, or none."""
    if table.suffix.lower() not in (".csv", ".tsv", ".txt") or not table.is_file():
        raise InputError(f"--import {table} is not a CSV file. Give one with the columns path and label.")
    listing, given = _read(desk, table, encoding), defaultdict[str, set[Label]](set)
    for file in listing.skipped:
        raise InputError(f"In {table}, {file.path} cannot be used: {file.reason}. {_NOTHING}")
    state, renames = desk.state(), desk.state().data.renames
    known = {*desk.classes(), *renames}
    spellings = {labels.plain_name(name): name for name in (*renames, *desk.classes())}
    for row in progress.track(listing.files, "Reading images", len(listing.files)):
        try:
            normalise.describe(content := b"".join(row.content.chunks()))
        except (Unreadable, normalise.UnreadableImage) as error:
            raise InputError(f"In {table}, {as_given(row.path)} cannot be read: {error}. {_NOTHING}") from None
        desk.waiting.found.setdefault(digest := hash_of(content), path := Path(str(trees.on_disk(row.content))))
        names = [n if n in known else spellings.get(labels.plain_name(n), n) for n in classes_in(row.label)]
        given[digest].add(tuple(sorted(names)))
        if len({renamed(label, renames) for label in given[digest]}) > 1:
            both = " and ".join(sorted(map(written, given[digest])))
            raise InputError(f"In {table}, {path} and its copies are labelled {both}. Give it one label. {_NOTHING}")
    choices = [Choice(desk.item(digest), min(same)) for digest, same in given.items()]

    def changes(choice: Choice) -> bool:
        had = state.had(choice.item.digest)
        return choice.item.label is None or renaming.to_store(choice.label or (), had, renames) != had

    changed = list(filter(changes, choices))
    _require_no_guesses(desk, table, encoding, changed)
    desk.decide(changed, insist=True)
    return Imported(len(changed), len(choices) - len(changed), sorted(desk.classes().keys() - known))


def _require_no_guesses(desk: Desk, table: Path, encoding: str | None, choices: Sequence[Choice]) -> None:
    """In what `pick` wrote, a row that nobody has looked at is like one that somebody has confirmed."""
    names, picks = desk.state().data.renames, desk.waiting.picks
    guesses = {digest: renamed(classes_in(label_in(p.answer)), names) for digest, p in picks.items() if p.answer}
    top = delimited.lines_of(table.read_bytes(), str(table), encoding)[: delimited.TITLE_LINES]
    if any("confidence" in line.lower() and "reason" in line.lower() for line in top) and (
        count := sum(guesses.get(choice.item.digest) == renamed(choice.label or (), names) for choice in choices)
    ):
        raise InputError(
            f"In {table}, {count:,} of the labels are the model's own guesses, from `sightmill pick`. Check each, "
            f"empty those that you have not checked, and then delete the confidence column. {_NOTHING}"
        )


def _read(desk: Desk, table: Path, encoding: str | None) -> Listing:
    """Paths start from the table's folder, or else from the workspace's images."""
    own = params_file.load_part(desk.workspace.params, "data.").data
    settings: dict[str, object] = {"multi_label": desk.task is Task.SEVERAL_LABELS, "encoding": encoding}
    settings |= {"split_column": None, "group_column": None, "slice_columns": []}

    def from_folder(images: Path | None) -> Listing:
        data = {f"data.{key}": value for key, value in (settings | {"images": images and str(images)}).items()}
        return readers.read(table, params_file.check_part(data, "data.").data, to_train=False)

    if folder := _folder_in_bucket(desk, table, own.path):
        try:
            return from_folder(folder)
        except InputError as error:
            raise InputError(f"{error} {_NOTHING}") from None
    try:
        return from_folder(None)
    except InputError as error:
        try:
            return from_folder(desk.workspace.resolve(own.path))
        except InputError:
            raise InputError(f"{error} {_NOTHING}") from None


def _folder_in_bucket(desk: Desk, table: Path, source: str) -> Path | None:
    """The one that holds the table's addresses, if the workspace reads that bucket. No namesake then stands in."""
    workspace, text = desk.workspace, table.read_bytes().replace(b"\0", b"").decode(errors="replace")
    known = [
        workspace.resolve(source),
        *(p.file for p in desk.waiting.picks.values()),
        *workspace.downloads.glob("*/*"),
    ]
    for bucket in dict.fromkeys(addresses.behind(addresses.bucket_of(str(path)) or "") for path in known):
        if bucket and (keys := re.findall(rf"{re.escape(bucket)}/+([-\w./]*)", text, re.ASCII)):
            return workspace.resolve(f"{bucket}/{posixpath.commonpath(list(map(posixpath.dirname, keys)))}")
    return None
