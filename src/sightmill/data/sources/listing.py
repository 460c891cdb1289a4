"""What every reader makes of a dataset: files with their labels, not yet read."""

import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Protocol

from sightmill.artifacts import Label, Skipped
from sightmill.core import InputError

SPLIT_NAMES = {
    "train": "train",
    "training": "train",
    "val": "val",
    "valid": "val",
    "validation": "val",
    "test": "test",
    "testing": "test",
}


class Unreadable(Exception):
    """One file cannot be read, though the others may be. The message is the reason."""


class Content(Protocol):
    """A file's bytes, wherever they are."""

    @property
    def position(self) -> int:
        """Reading in this order never rewinds a compressed archive."""

    def stamp(self) -> str:
        """Changes whenever the bytes do."""

    def chunks(self) -> Iterator[bytes]: ...


@dataclass(frozen=True, slots=True)
class SourceFile:
    content: Content
    # Its path in the snapshot and in reports.
    path: str
    label: Label
    # None where the user left the choice to Sightmill.
    split: str | None
    group: str | None = None


@dataclass(frozen=True)
class Listing:
    files: list[SourceFile] = field(default_factory=list)
    # These have a label and no image, so they count towards data.max_skipped.
    skipped: list[Skipped] = field(default_factory=list)
    # These do not: a README, or a folder of images to predict.
    unlabelled: list[Skipped] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # How the source was understood, in a few words.
    layout: str = ""
    # For an archive, a hash of all that determines this listing.
    key: str | None = None
    # Files with the same bytes are one image, which has all of their labels. Otherwise they are in conflict.
    joins_copies: bool = False


@dataclass(frozen=True)
class Declined:
    """A reader's answer for a source of another layout."""

    # Why each file that looked like this layout's was passed over.
    near_misses: Sequence[InputError] = ()


def class_name(text: str, where: str) -> str:
    """In one spelling: macOS stores an accent as a character of its own."""
    name = unicodedata.normalize("NFC", text).strip()
    if not name or any(character < " " for character in name):
        raise InputError(f"{where}: the class name {text[:80]!r} is blank or has a control character. Rename it.")
    return name
