"""Read a list with no header, in which each line names an image. Its columns are called 1, 2 and so on."""

import json
import re
from collections.abc import Callable, Sequence

from sightmill.core import InputError
from sightmill.data.sources import delimited
from sightmill.data.sources.columns import HEADLESS, Table
from sightmill.data.sources.listing import EXTENSIONS, is_image

WITH_NAMES = f"{HEADLESS}, and the names in synsets.txt"
# A path may hold spaces, so it ends at its extension, if it has one.
_SPACED = re.compile(rf'(.+?\.(?:{EXTENSIONS})"?|\S+)(?:\s+(.*))?', re.IGNORECASE)
_Rows = list[tuple[int, list[str]]]


def table(lines: Sequence[str], name: str, names_image: Callable[[str], bool], classes: Sequence[str] = ()) -> Table:
    """`classes` are those that the labels number, as in CVAT's synsets.txt."""
    start = next((number for number, line in enumerate(lines) if names_image(line)), 0)
    lines = ["\n" if line.startswith("#") and not names_image(line) else line for line in lines]
    for separator in delimited.SEPARATORS:
        sample = [delimited.cells_of(line, separator) for line in lines[start : start + delimited.TITLE_LINES]]
        if any(len(cells) > 1 and any(is_image(c) or " " not in cells[0] for c in cells) for cells in sample):
            rows = list(delimited.records(lines, start, separator, name))
            break
    else:
        rows = _spaced([(number, line.strip()) for number, line in enumerate(lines[start:], start + 1) if line.strip()])
    if classes:
        rows = [(n, [cells[0], _named(" ".join(cells[1:]).split(), classes, f"{name}, line {n}")]) for n, cells in rows]
        return Table(["path", "label"], rows, kind=WITH_NAMES)
    width = max((place + 1 for _, cells in rows for place, cell in enumerate(cells) if cell), default=1)
    rows = [(number, (cells + [""] * width)[:width]) for number, cells in rows]
    if start and len(header := lines[start - 1].split()) == width > 2:
        return Table(header, rows)
    return Table([str(place + 1) for place in range(width)], rows, kind=HEADLESS)


def _spaced(lines: Sequence[tuple[int, str]]) -> _Rows:
    """A label may hold spaces too, but then its words do not line up, or vary by themselves, as columns do."""
    parts = [(n, found[1].replace('"', ""), found[2] or "") for n, line in lines if (found := _SPACED.fullmatch(line))]
    rests = {tuple(rest.split()) for _, _, rest in parts}
    values = [set(column) for column in zip(*rests, strict=False)]
    are_numbers = all(re.fullmatch(r"-?[\d.]+", value) for column in values[1:] for value in column)
    are_columns = len(set(map(len, rests))) == 1 and (are_numbers or len(rests) > max(map(len, values)))
    gap = r"\s+" if are_columns else r"\s\s+"
    return [(number, [path, *(cell.strip('"') for cell in re.split(gap, rest))]) for number, path, rest in parts]


def _named(numbers: Sequence[str], classes: Sequence[str], where: str) -> str:
    for number in numbers:
        if not (number.isdecimal() and len(number) < 10 and int(number) < len(classes)):
            raise InputError(
                f"{where}: {number[:60]!r} is not the number of a line of synsets.txt, from 0 to {len(classes) - 1}. "
                "Export both files again."
            )
    return json.dumps([classes[int(number)] for number in numbers]) if numbers else ""
