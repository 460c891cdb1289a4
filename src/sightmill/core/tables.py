"""Write CSV that is safe to open in a spreadsheet."""

import csv
import json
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
        writer.writerow(map(cell, row))


def cell(value: object) -> object:
    """A list is JSON, since any plainer separator may be part of a name."""
    if isinstance(value, list | tuple):
        return json.dumps(value, ensure_ascii=False)
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def as_written(text: str) -> str:
    """The text that `write_rows` was given."""
    return text.removeprefix("'") if _FORMULA.match(text) else text


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with storage.replacing(path) as partial, partial.open("w", encoding="utf-8", newline="") as stream:
        write_rows(stream, header, rows)
