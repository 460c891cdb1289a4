"""The append-only record of each image's split, by content hash."""

import csv
from collections.abc import Mapping
from pathlib import Path

from sightmill.core import storage


def read(path: Path) -> dict[str, str]:
    """A later row overrides an earlier one."""
    if not path.is_file():
        return {}
    with path.open(newline="") as file:
        return {row["digest"]: row["split"] for row in csv.DictReader(file)}


def extend(path: Path, splits: Mapping[str, str]) -> None:
    known = read(path)
    rows = [f"{digest},{split}\n" for digest, split in sorted(splits.items()) if known.get(digest) != split]
    before = path.read_bytes() if path.is_file() else b"digest,split\n"
    storage.write_if_changed(path, before + "".join(rows).encode())
