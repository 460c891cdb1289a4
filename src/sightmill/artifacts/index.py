"""What the snapshot holds: the hand-over from `ingest` to `convert`."""

from dataclasses import dataclass

from sightmill.artifacts.stored import Stored


@dataclass(frozen=True, slots=True)
class Skipped:
    path: str
    reason: str


@dataclass(frozen=True, slots=True)
class Entry:
    path: str
    digest: str
    label: str
    split: str | None
    group: str | None = None


@dataclass(frozen=True)
class Index(Stored):
    """The fields mean what those of a `Listing` do."""

    files: list[Entry]
    skipped: list[Skipped]
    unlabelled: list[Skipped]
    warnings: list[str]
    layout: str
