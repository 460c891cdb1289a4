"""Read the cells of a CSV, TSV or text file."""

import codecs
import csv
import io
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from itertools import islice

from sightmill.core import InputError
from sightmill.core.params.schema import DataParams
from sightmill.data.sources import columns
from sightmill.data.sources.columns import NoPaths, Table

SEPARATORS = ",\t;|"
TITLE_LINES = 30
_reader = partial(csv.reader, skipinitialspace=True)


def lines_of(content: bytes, name: str, encoding: str | None) -> list[str]:
    # The mark that Excel's "CSV UTF-8" begins with outranks a setting that was meant for other tables.
    encoding = None if content.startswith(codecs.BOM_UTF8) else encoding
    try:
        text = content.decode(encoding or "utf-8")
    except UnicodeError:
        raise InputError(
            f"{name} is not {encoding or 'UTF-8'} text. Name its encoding with -S data.encoding=NAME, such as cp1252 "
            "for Excel's plain CSV in western Europe and America, gbk, shift_jis or utf-16. Or save it as CSV UTF-8."
        ) from None
    return io.StringIO(text.removeprefix("\ufeff"), newline=None).readlines()


def table(lines: Sequence[str], name: str, data: DataParams, names_image: Callable[[str], bool]) -> Table | None:
    """None if it names images and has no header."""
    if not (found := _find_header(lines, name, data, names_image)):
        return None
    start, separator, header = found
    width = max(place for place, column in enumerate(header) if column) + 1
    places = columns.named(header, data)
    # A row may stop short of a split or a group.
    needed = max(places["path"], places["label"]) + 1 if {"path", "label"} <= places.keys() else width
    rows = []
    for line, cells in records(lines, start + 1, separator, name):
        if any(cells[width:]) or len(cells) < needed:
            raise InputError(
                f"{name}, line {line}: the header has {width} cells, and the row that starts {cells[0][:60]!r} has "
                f"{len(cells)}. Complete or remove it, and put quotation marks around any value that holds the "
                "separator."
            )
        if cells[:width] != header[:width]:
            rows.append((line, cells[:width] + [""] * (width - len(cells))))
    return Table(header[:width], rows)


def records(lines: Sequence[str], start: int, separator: str, name: str) -> Iterator[tuple[int, list[str]]]:
    """Each row that is not empty, with its line."""
    reader = _reader(lines[start:], strict=True, delimiter=separator)
    line = start + 1
    try:
        for cells in reader:
            if any(cells := [cell.strip() for cell in cells]):
                yield line, cells
            line = start + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{name}, line {line}: {error}. Check the quotation marks there.") from None


def cells_of(line: str, separator: str) -> list[str]:
    return [cell.strip() for cell in next(_reader([line[:50_000]], delimiter=separator), [])]


def _find_header(
    lines: Sequence[str], name: str, data: DataParams, names_image: Callable[[str], bool]
) -> tuple[int, str, list[str]] | None:
    """The first line that names a path and a label column, so that a title may come before it."""
    tried = [
        (number, separator, cells)
        for number, line in enumerate(islice(lines, TITLE_LINES))
        for separator in SEPARATORS
        if any(cells := cells_of(line, separator))
    ]
    if not tried:
        raise NoPaths(f"{name} is empty. It needs a header such as path,label and a row for each image.")
    for found in tried:
        if {"path", "label"} <= columns.named(found[2], data).keys():
            return found
    first_image = next((number for number, _, _ in tried if names_image(lines[number])), TITLE_LINES)
    above = [found for found in tried if found[0] < first_image]
    widths = {separator: len(cells) for number, separator, cells in tried if number == first_image}
    # With rows to go by, a header has their separator and more than one name.
    if widths:
        above = [found for found in above if widths.get(found[1], 0) > 1 and sum(map(bool, found[2])) > 1]
        above = [found for found in above if columns.named(found[2], data) or len(found[2]) == widths[found[1]]]
    # The likeliest has the most of the wanted columns, then the most cells, and is nearest to the rows.
    return max(
        reversed(above) if widths else above,
        key=lambda found: (len(columns.named(found[2], data)), sum(map(bool, found[2]))),
        default=None,
    )
