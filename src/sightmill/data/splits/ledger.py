"""The append-only record of each image's split, by content hash."""

import csv
from collections.abc import Mapping
from pathlib import Path

from sightmill.artifacts import SPLITS
from sightmill.core import storage
from sightmill.core.errors import DamagedFile

_HEADER = ["digest", "split"]


def read(path: Path) -> dict[str, str]:
    """A later row overrides an earlier one."""
    if not path.is_file():
        return {}
    with path.open(newline="", errors="replace") as file:
        rows = [row for row in csv.reader(file) if row]
    if rows[:1] != [_HEADER] or not all(len(row) == len(_HEADER) and row[1] in SPLITS for row in rows[1:]):
        raise DamagedFile(
            f"{path} is damaged. It keeps each image in its split, so restore it from a backup, or copy over it the "
            "other of snapshot/ledger.csv and .sightmill/accepted.csv."
        )
    return {row[0]: row[1] for row in rows[1:]}


def extend(path: Path, splits: Mapping[str, str]) -> None:
    known = read(path)
    rows = [f"{digest},{split}\n" for digest, split in sorted(splits.items()) if known.get(digest) != split]
    before = path.read_bytes().removesuffix(b"\n") + b"\n" if path.is_file() else b"digest,split\n"
    storage.write_if_changed(path, before + "".join(rows).encode())
