"""What is known of a dataset: the snapshot's files, their splits, and the audit's findings."""

import re
from collections.abc import Iterable, Set
from dataclasses import dataclass, field, replace
from typing import Literal

from sightmill.artifacts.decisions import Decision
from sightmill.artifacts.labels import ANOMALY, ByClass, Label, Task, by_class
from sightmill.artifacts.stored import Stored

Cells = tuple[tuple[str, str], ...]
# The cell in which a defect keeps its own label, once that is ANOMALY.
KIND = "kind of defect"
# The parts of a path that a snapshot writes with one more _ in front: the empty and the hidden, and their look-alikes.
_ESCAPED = re.compile(r"(?<![^/])(?=_*(?:[./]|$))")


def in_snapshot(path: str) -> str:
    """A place in the snapshot for any path: never above it, and with no hidden part for DVC to pass over."""
    return _ESCAPED.sub("_", path)


def as_given(path: str) -> str:
    """A path in the snapshot as the source has it, for the user to read."""
    return re.sub(f"{_ESCAPED.pattern}_", "", path)


@dataclass(frozen=True, slots=True)
class Skipped:
    path: str
    reason: str


@dataclass(frozen=True, slots=True)
class Example:
    """A labelled file. In an `Index` it is as the source has it, and in the table of examples as a run uses it."""

    path: str
    digest: str
    label: Label
    # None where the source leaves the choice to Sightmill, and in the table for a file that is left out.
    split: str | None
    group: str | None = None
    # It has a copy, or another image of its group, in an earlier split. Only the user's own splits leak.
    leaked: bool = False
    # `pick` chose it or `review` added it, most likely for being hard.
    picked: bool = False
    # The outcome of the decision that gave it its label. Empty where the source did.
    decision: str = ""
    # Each column that the model is scored by separately, with its value.
    cells: Cells = ()
    # In the table, if it has relatives: the first digest among them.
    unit: str = field(default="", compare=False)

    @property
    def name(self) -> str:
        return as_given(self.path)

    def good_or_not(self, good_label: str | None) -> "Example":
        """As a model of that label's images alone is scored on it."""
        if good_label is None or self.label in (good_label, ANOMALY):
            return self
        return replace(self, label=ANOMALY, cells=((KIND, str(self.label)), *self.cells))


@dataclass(frozen=True)
class Reviewed:
    """What a workspace adds to its source."""

    decisions: list[Decision] = field(default_factory=list)
    # The snapshot's copies of picked images, and those of which no whole copy was found.
    files: list[Example] = field(default_factory=list)
    lost: list[Skipped] = field(default_factory=list)
    # The digests of all the images that `pick` has chosen, which the user may label in the source itself.
    picks: list[str] = field(default_factory=list)
    # The names in data.exclude_labels.
    excluded: list[str] = field(default_factory=list)
    # From data.rename_labels and data.label_order.
    renames: dict[str, str] = field(default_factory=dict)
    order: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Index(Stored):
    """The fields mean what those of a `Listing` do. They are the source's, with nothing of `reviewed` applied."""

    files: list[Example]
    skipped: list[Skipped]
    unlabelled: list[Skipped]
    warnings: list[str]
    layout: str
    reviewed: Reviewed = field(default_factory=Reviewed)
    joins_copies: bool = False
    group_pattern: str | None = None
    # The version of the rules by which the source was read.
    rules: int = 0
    good_label: str | None = None

    @property
    def task(self) -> Task:
        return Task.of([()] if self.joins_copies else (entry.label for entry in self.files), self.good_label)

    @property
    def images(self) -> list[Example]:
        """The files, but only the first of the copies that are one image, so that it counts once in its split."""
        if not self.joins_copies:
            return self.files
        return list({(entry.digest, entry.split): entry for entry in reversed(self.files)}.values())[::-1]

    @property
    def paths(self) -> dict[str, str]:
        """Where each image is in the snapshot, by content hash, with those that were labelled in `review`."""
        return {entry.digest: entry.path for entry in (*self.reviewed.files, *self.files)}


def distinct(examples: Iterable[Example]) -> list[Example]:
    """The first of the files that have the same bytes and label."""
    first: dict[tuple[str, Label], Example] = {}
    for example in examples:
        first.setdefault((example.digest, example.label), example)
    return list(first.values())


# From the most to the least exposed to training.
SPLITS = ("train", "val", "test")


@dataclass(frozen=True)
class Examples(Stored):
    examples: list[Example]
    # The digests whose labels a person has checked in review.
    checked: list[str] = field(default_factory=list)
    # The digests of each group, each set of near copies and each set of look-alikes, with those that are not used.
    relatives: list[list[str]] = field(default_factory=list)
    # With this, the only other examples are the defects to test on. A classifier could learn from `unlearned` defects.
    good_label: str | None = None
    unlearned: int = 0
    # The labels as grades, lowest first. Empty if they have no order.
    order: list[str] = field(default_factory=list)

    @property
    def task(self) -> Task:
        return Task.of((example.label for example in self.examples), self.good_label)

    def by_class(self, *splits: str) -> ByClass:
        """The content hashes of the images in these splits."""
        return by_class((example.digest, example.label) for example in self.examples if example.split in splits)

    def tests(self, inherited: Iterable[str]) -> list[Example]:
        """Exact copies count once. `inherited` is as in a card, and what that gives away is left out."""
        known = self.given_away_by(set(inherited))
        return distinct(e for e in self.examples if e.split == "test" and e.digest not in known)

    def given_away_by(self, learned: Set[str]) -> set[str]:
        """The digests on which no test is fair to a model that learned from these: themselves and their relatives."""
        return set(learned).union(*(digests for digests in self.relatives if not learned.isdisjoint(digests)))


@dataclass(frozen=True)
class Copies:
    """Files that show one picture. They are exact if all have the same bytes."""

    kind: Literal["exact", "near"]
    paths: list[str]
    # The label of each path.
    labels: list[Label]


@dataclass(frozen=True)
class Leak:
    """A held-out image, and its copy or group-mate in an earlier split."""

    kind: Literal["exact", "near", "group"]
    path: str
    split: str
    other: str
    other_split: str


@dataclass(frozen=True)
class Move:
    """An image that left its split, since its group or its near copies were in several."""

    path: str
    before: str
    split: str
    group: str | None


@dataclass(frozen=True)
class Findings(Stored):
    """It is reports/data.json, and what `check --json` prints. Its paths are as the source gives them."""

    # Readable files by class, including those that are left out.
    classes: dict[str, int]
    # The files that are used, by split and then by class.
    splits: dict[str, dict[str, int]]
    skipped: list[Skipped]
    # Readable, and in no split.
    left_out: list[Skipped]
    duplicates: list[Copies]
    # Those of the duplicates that have more than one label.
    conflicts: list[Copies]
    leaks: list[Leak]
    warnings: list[str]
    # Each of these stops a run.
    errors: list[str]
    # An image may have several labels, or none. It is then counted above once for each.
    multi_label: bool = False
    # The files that are used, by split, and how many of all those have no label.
    images: dict[str, int] = field(default_factory=dict)
    without_label: int = 0
    # Since the run before.
    moved: list[Move] = field(default_factory=list)
    # The paths of each set of shots that look alike, and are not all copies of one picture.
    look_alikes: list[list[str]] = field(default_factory=list)
    # The one class that is learned from, if the others only measure the model.
    good_label: str | None = None
    # The paths of the images beside those that a manifest lists. They are no fault.
    unlisted: list[str] = field(default_factory=list)
