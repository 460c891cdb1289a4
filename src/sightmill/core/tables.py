"""Write CSV that is safe to open in a spreadsheet."""

import csv
import re
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TextIO

from sightmill.core import storage

# With any apostrophes before it, so that the one that is added can always be taken off again.
_FORMULA = re.compile(r"'*([=@\t\r]|[-+](?![\d.]+$))")


def write_rows(stream: TextIO, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(header)
    for row in rows:
        writer.writerow(f"'{cell}" if isinstance(cell, str) and _FORMULA.match(cell) else cell for cell in row)


def as_written(cell: str) -> str:
    """The text that `write_rows` was given."""
    return cell.removeprefix("'") if _FORMULA.match(cell) else cell


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with storage.replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as stream:
        write_rows(stream, header, rows)
