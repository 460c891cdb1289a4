"""What every reader makes of a dataset: files with their labels, not yet read."""

import glob
import json
import re
import shlex
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass, field

from sightmill.artifacts import Cells, Label, Skipped
from sightmill.core import InputError
from sightmill.core.params.schema import DataParams
from sightmill.data.files.content import Content

EXTENSIONS = "jpe?g|jfif|png|webp|bmp|gif|tiff?|hei[cf]|avif|p[bgnp]m|dcm|dicom"
IMAGE_SUFFIX = re.compile(rf"\.({EXTENSIONS})$", re.IGNORECASE)
# Anywhere in a line or an address.
NAMES_IMAGE = re.compile(rf"\.({EXTENSIONS})\b", re.IGNORECASE)
# How the reason begins for a mask or a copy, which needs no label.
NO_EXAMPLE = "not an example"
# And for an image that a manifest does not list, which is no fault.
UNLISTED = "no label: it is not in"
_NOTES = re.compile(
    r"(\.(txt|[ct]sv|jsonl?|xm[lp]|ya?ml|md|pdf|xlsx?|parquet|mat|py|ipynb|html|names|cache)|readme|licen[cs]e)$", re.I
)


class Undecided(InputError):
    """There are several readings, and the message gives the setting for each."""


@dataclass(frozen=True, slots=True)
class SourceFile:
    content: Content
    # Its path in the snapshot and in reports.
    path: str
    label: Label
    # None where the user left the choice to Sightmill.
    split: str | None
    group: str | None = None
    cells: Cells = ()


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
    # The images among the unlabelled files, for `pick`. A listing that is recalled from a snapshot has none.
    to_label: dict[str, Content] = field(default_factory=dict)
    # What finds a group in a path, for images that are not in the source. It is the user's, or else was worked out.
    group_pattern: str | None = None
    # The names of the tables that give the labels.
    tables: Sequence[str] = ()
    # The one label to learn from, if the others only measure the model.
    good_label: str | None = None

    def pass_over(self, path: str, reason: str, content: Content) -> None:
        self.unlabelled.append(Skipped(path, reason))
        if is_image(path) and not reason.startswith(NO_EXAMPLE):
            self.to_label[path] = content

    def description(self) -> str:
        """The line that `check` and `run` open with."""
        count = sum(is_image(file.path) and not file.reason.startswith(NO_EXAMPLE) for file in self.unlabelled)
        unlabelled = f"; {count:,} more {'has' if count == 1 else 'have'} no label" if count else ""
        return f"{len(self.files):,} files from {self.layout}{unlabelled}" if self.files else self.layout

    def samples(self) -> list[SourceFile]:
        """To see what the images are like, where it may be that none has a label yet."""
        label: Label = () if self.joins_copies else ""
        return self.files or [SourceFile(content, path, label, None) for path, content in self.to_label.items()]


def undecided(finding: str, *readings: tuple[str, str]) -> Undecided:
    """Each reading is what may be so, and what the user does if it is."""
    return Undecided(" ".join([f"{finding}.", *(f"If {case}, {remedy}." for case, remedy in readings)]))


def setting(name: str, value: object) -> str:
    """As it is typed in a shell."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return f"add -S {shlex.quote(f'data.{name}={text}')}"


def ignoring(data: DataParams, *paths: str) -> str:
    """With what is ignored already, since a setting replaces the last."""
    return setting("ignore", [*data.ignore, *map(glob.escape, paths)])


def naming_splits(data: DataParams, names: Sequence[str]) -> str:
    """The largest comes first."""
    splits = ("train", "test", "val") if len(names) > 1 else ("test",)
    guessed = dict(zip(names, splits, strict=False))
    return f"{setting('split_names', data.split_names | guessed)}, with the right split for each"


def is_image(path: str) -> bool:
    """By its name. A labelled file is read whatever it is called."""
    return bool(IMAGE_SUFFIX.search(path))


def is_notes(path: str) -> bool:
    return bool(_NOTES.search(path))


def class_name(text: str, where: str) -> str:
    """In one spelling: macOS stores an accent as a character of its own."""
    name = unicodedata.normalize("NFC", text).strip()
    if not name or any(character < " " or "\ud800" <= character <= "\udfff" for character in name):
        raise InputError(f"{where}: the class name {text[:80]!r} is blank or has a control character. Rename it.")
    return name
