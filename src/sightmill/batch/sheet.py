"""A CSV file of answers, which `predict --append` adds to and a person may edit. It is the job's only memory."""

import codecs
import csv
import io
import json
import os
import shutil
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from typing import Any

from sightmill.artifacts import Label
from sightmill.core import InputError, addresses, locks, storage, tables
from sightmill.data.files.content import Unreadable
from sightmill.data.files.trees import File, printable
from sightmill.data.sources import delimited
from sightmill.data.sources.listing import is_image

Cells = dict[str, str]
# Of a file's size and time, and of its content, joined by _, which no spreadsheet takes for a number.
FINGERPRINT = "fingerprint"
_LENGTH = 12
_UNOPENED = "0" * _LENGTH
_NEEDED = {"path", "confidence"}
_real_folder = cache(os.path.realpath)


class Sheet:
    def __init__(self, path: Path) -> None:
        self._path, self._content = path, path.read_bytes() if path.exists() else b""
        try:
            # It passes over half a character at the end.
            text = codecs.getincrementaldecoder("utf-8-sig")().decode(self._content)
            self._lines = io.StringIO(text, newline="").readlines()
        except UnicodeError:
            raise InputError(f"{path} is not UTF-8 text. Save it as CSV UTF-8.") from None
        self._start, self._separator, self._header = self._find_header()
        self._ending = "\r\n" if b"\r\n" in self._content else "\n"
        self._lines = self._lines[: self._whole_lines()]
        records = delimited.records(self._lines, self._start + 1, self._separator, str(path))
        self._is_tidy = "".join(self._lines).encode() == self._content.removeprefix(codecs.BOM_UTF8)
        rows = (dict(zip(self._header, map(tables.as_written, cells), strict=False)) for _, cells in records)
        # A person's notes and totals name no file.
        self.rows = [row for row in rows if "/" in row.get("path", "") or is_image(row.get("path", ""))]
        self._has_decimal_commas = any("," in row.get("confidence", "") for row in self.rows)
        self._known = defaultdict[str, list[str]](list)
        for row in self.rows:
            self._known[_place(row["path"])].append(row.get(FINGERPRINT, ""))

    def lacks(self, photo: File) -> bool:
        """Cameras use names again, so a photo whose size or time has changed is opened, to see if it is another."""
        known = self._known.get(_place(printable(photo.text)), [])
        # A row that has no fingerprint goes by its path alone.
        if not known or "" in known:
            return not known
        stamp = _stamp(photo)
        if any(each.startswith(stamp) and not each.endswith(_UNOPENED) for each in known):
            return False
        return fingerprint(photo)[-_LENGTH:] not in {each[-_LENGTH:] for each in known}

    def widen(self, columns: Sequence[str]) -> None:
        """Have these columns, after any others, and end with a whole line. No other line changes."""
        missing = [name for name in columns if name not in self._header]
        if missing:
            header = self._lines[self._start].rstrip("\r\n") if self._header else ""
            self._lines[self._start : self._start + 1] = [
                self._separator.join([header] * bool(header) + missing) + self._ending
            ]
            self._header = self._header + missing
        if not (is_ended := self._lines[-1].endswith(("\n", "\r"))):
            self._lines[-1] += self._ending
        if missing or not is_ended or not self._is_tidy:
            mark = "\ufeff" * self._content.startswith(codecs.BOM_UTF8)
            with storage.replacing(self._path) as partial:
                partial.write_bytes("".join([mark, *self._lines]).encode())
                with suppress(FileNotFoundError):
                    shutil.copymode(self._path, partial)

    def add(self, row: Mapping[str, Any]) -> None:
        """In one write, so that a kill leaves all of the row or none."""
        cells = {name: str(tables.cell(value)) for name, value in row.items() if value is not None}
        if self._has_decimal_commas:
            cells |= {name: cells[name].replace(".", ",") for name, value in row.items() if isinstance(value, float)}
        writer = csv.writer(line := io.StringIO(), delimiter=self._separator, lineterminator=self._ending)
        writer.writerow(cells.get(name, "") for name in self._header)
        with self._path.open("ab") as file:
            file.write(line.getvalue().encode())
        self.rows.append({name: tables.as_written(cell) for name, cell in cells.items()})

    def _find_header(self) -> tuple[int, str, list[str]]:
        if not "".join(self._lines).strip():
            self._lines = []
            return 0, ",", []
        for number, line in enumerate(self._lines[: delimited.TITLE_LINES]):
            for separator in delimited.SEPARATORS:
                if set(header := [name.lower() for name in delimited.cells_of(line, separator)]) >= _NEEDED:
                    return number, separator, header
        raise InputError(
            f"{self._path} is not a sheet of answers, since it has no columns called path and confidence. "
            "Give --append a new file's name."
        )

    def _whole_lines(self) -> int:
        """Without a last row of ours that a full disk or a power cut left short. An editor may leave off its end."""
        reader = csv.reader(self._lines[self._start + 1 :], delimiter=self._separator)
        ends = [(self._start + 1, [""]), *((self._start + 1 + reader.line_num, cells) for cells in reader)]
        if len(ends) < 2 or FINGERPRINT not in self._header:
            return len(self._lines)
        row, text = dict(zip(self._header, ends[-1][1], strict=False)), "".join(self._lines[ends[-2][0] :])
        is_ended = text.endswith(("\n", "\r")) and text.count('"') % 2 == 0
        is_whole = len(ends[-1][1]) >= len(self._header) and len(row[FINGERPRINT]) == 2 * _LENGTH + 1
        is_ours = row.get("path", "").startswith("/") or addresses.is_address(row.get("path")) or text == '"'
        return ends[-2][0] if is_ours and not is_ended and not is_whole else len(self._lines)


@contextmanager
def opened(path: Path) -> Iterator[Sheet]:
    def refuse() -> None:
        raise InputError(f"Another job is adding to {path}. Run again when it has finished.")

    real = path.resolve()
    with locks.hold(real.with_name(f".{real.name}.lock"), refuse):
        yield Sheet(real)


def fingerprint(photo: File) -> str:
    stamp = _stamp(photo)
    try:
        return f"{stamp}_{storage.file_digest(photo.fetch())[:_LENGTH]}"
    except (OSError, Unreadable):
        return f"{stamp}_{_UNOPENED}"


def label_in(row: Cells) -> Label:
    with suppress(ValueError, TypeError):
        return tuple(map(str, json.loads(row.get("labels", ""))))
    return row.get("label", "")


def _stamp(photo: File) -> str:
    if photo.origin:
        return storage.digest(photo.origin.stamp)[:_LENGTH]
    try:
        return storage.digest((status := Path(photo.text).stat()).st_size, status.st_mtime_ns)[:_LENGTH]
    except OSError:
        return _UNOPENED


def _place(path: str) -> str:
    """The same however the folder was named. A cell is read without the spaces around it."""
    if addresses.is_address(path.strip()):
        return path.strip()
    folder, name = os.path.split(path.strip())
    return f"{_real_folder(os.path.abspath(folder))}/{name}"  # noqa: PTH100, since Path is slow for many rows.
