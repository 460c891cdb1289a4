"""Parse a CSV or TSV manifest into rows."""

import csv
import io
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import islice

from sightmill.core import InputError, tables
from sightmill.core.params.schema import DataParams
from sightmill.data.sources.listing import SPLIT_NAMES, class_name

SUFFIXES = (".csv", ".tsv", ".tab")
_SEPARATORS = ",\t;|"
_TITLE_LINES = 30
# For each role, the column names that `auto` takes, best first, without case or punctuation.
_USUAL = {
    "path": (
        *("path", "filepath", "imagepath", "imgpath", "filename", "file", "imagefile", "imagename"),
        *("image", "img", "imageid", "id"),
    ),
    "label": ("label", "labels", "class", "classname", "category", "target"),
    "split": ("split", "subset", "set", "partition"),
    "group": ("group", "groupid"),
}
_reader = partial(csv.reader, skipinitialspace=True)
_LIKE_A_GROUP = re.compile("patient|subject|video|session|lesion")


class NoHeader(InputError):
    """The table may be something other than a manifest."""


@dataclass(frozen=True, slots=True)
class Row:
    line: int
    path: str
    # Empty where the row has none.
    label: str
    split: str | None
    group: str | None


@dataclass(frozen=True)
class Manifest:
    rows: list[Row]
    # The name of the column that plays each role.
    columns: dict[str, str]
    warnings: list[str]


def parse(content: bytes, name: str, data: DataParams) -> Manifest:
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise NoHeader(f"{name} is not UTF-8 text. Save it as CSV UTF-8.") from None
    lines = io.StringIO(text, newline=None).readlines()
    start, separator, header, places = _find_header(lines, name, data)
    rows = []
    for line, cells in _records(lines, start + 1, separator, name):
        if any(cells) and cells != header:
            rows.append(_row(line, cells, header, places, name))
    if not any(row.label for row in rows):
        raise NoHeader(f"{name} has no row with a label under {header[places['label']]!r}. Add a row for each image.")
    warnings = [
        f"The column {column!r} is not used. To keep each one's images in one split, set data.group_column to it."
        for place, column in enumerate(header)
        if _LIKE_A_GROUP.search(column.lower()) and place not in places.values()
        if "group" not in places and not data.group_pattern and data.group_column
    ]
    return Manifest(rows, {role: header[place] for role, place in places.items()}, warnings)


def _find_header(lines: Sequence[str], name: str, data: DataParams) -> tuple[int, str, list[str], dict[str, int]]:
    """The first line that names a path and a label column, so that a title may come before it."""
    wanted = {role: getattr(data, f"{role}_column") for role in _USUAL}
    tried = [
        (number, separator, [cell.strip() for cell in next(_reader([line[:50_000]], delimiter=separator), [])])
        for number, line in enumerate(islice(lines, _TITLE_LINES))
        for separator in _SEPARATORS
    ]
    for guess_label in (False, True):
        for number, separator, header in tried:
            places = _places(header, wanted)
            named = [place for place, column in enumerate(header) if column]
            # Kaggle's two columns are an id and the target, under any name.
            if guess_label and wanted["label"] == "auto" and len(named) == 2 and list(places) == ["path"]:
                places["label"] = sum(named) - places["path"]
            if "path" in places and "label" in places:
                _check_header(header, places, wanted, name)
                return number, separator, header, places
    # The likeliest header has the most of the wanted columns, then the most cells.
    header = max((cells for _, _, cells in tried), key=lambda c: (len(_places(c, wanted)), len(c)), default=[])
    if not any(header):
        raise NoHeader(f"{name} is empty. It needs a header such as path,label and a row for each image.")
    raise NoHeader(_no_column("label" if "path" in _places(header, wanted) else "path", header, wanted, name))


def _places(header: Sequence[str], wanted: dict[str, str | None]) -> dict[str, int]:
    plain = [_plain(column) for column in header]
    chosen = {_plain(column) for column in wanted.values() if column and column != "auto"}
    places = {}
    for role, column in wanted.items():
        names = [n for n in _USUAL[role] if n not in chosen] if column == "auto" else [_plain(column)] if column else []
        if found := [plain.index(name) for name in names if name in plain]:
            places[role] = found[0]
    return places


def _check_header(header: Sequence[str], places: dict[str, int], wanted: dict[str, str | None], name: str) -> None:
    for role, column in wanted.items():
        if role not in places and column not in ("auto", None):
            raise InputError(_no_column(role, header, wanted, name))
        if role in places and list(map(_plain, header)).count(_plain(header[places[role]])) > 1:
            raise InputError(f"{name} has two columns called {header[places[role]]!r}. Rename one.")


def _no_column(role: str, header: Sequence[str], wanted: dict[str, str | None], name: str) -> str:
    missing = f"{role} column" if wanted[role] == "auto" else f"column {wanted[role]!r}"
    shown = ", ".join(repr(column[:40]) for column in header[:12])
    return (
        f"{name} has no {missing}: its header seems to be {shown}. "
        f"Start it with a header such as path,label, or name the column with -S data.{role}_column=NAME."
    )


def _records(lines: Sequence[str], start: int, separator: str, name: str) -> Iterator[tuple[int, list[str]]]:
    reader = _reader(lines[start:], strict=True, delimiter=separator)
    line = start + 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name}, line {line}: {error}. Check the quotation marks there.") from None


def _row(line: int, cells: Sequence[str], header: Sequence[str], places: dict[str, int], name: str) -> Row:
    where = f"{name}, line {line}"
    width = max(place for place, column in enumerate(header) if column) + 1
    if any(cells[width:]) or len(cells) <= max(places["path"], places["label"]):
        raise InputError(
            f"{where}: the header has {width} cells, and the row that starts {cells[0][:60]!r} has {len(cells)}. "
            "Complete or remove it, and put quotation marks around any value that holds the separator."
        )
    value = {role: cells[place] for role, place in places.items() if place < len(cells)}
    if not value["path"]:
        raise InputError(f"{where}: there is no path under {header[places['path']]!r}. Complete or remove the row.")
    split = SPLIT_NAMES.get(_plain(value.get("split", "")))
    if value.get("split") and split is None:
        raise InputError(
            f"{where}: the split {value['split'][:60]!r} is not train, val or test. "
            "Correct it, or ignore the column with -S data.split_column=null."
        )
    label = class_name(tables.as_written(value["label"]), where) if value["label"] else ""
    group = unicodedata.normalize("NFC", tables.as_written(value.get("group", "")))
    return Row(line, value["path"], label, split, group or None)


def _plain(text: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold()) or text
