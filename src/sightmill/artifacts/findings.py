"""The audit's result. It is reports/data.json, and what `check --json` prints."""

from dataclasses import dataclass
from typing import Literal

from sightmill.artifacts.index import Skipped
from sightmill.artifacts.stored import Stored


@dataclass(frozen=True)
class Copies:
    """Files that show one picture. They are exact if all have the same bytes."""

    kind: Literal["exact", "near"]
    paths: list[str]
    # The label of each path.
    labels: list[str]


@dataclass(frozen=True)
class Leak:
    """A held-out image, and its copy or group-mate in an earlier split."""

    kind: Literal["exact", "near", "group"]
    path: str
    split: str
    other: str
    other_split: str


@dataclass(frozen=True)
class Findings(Stored):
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
