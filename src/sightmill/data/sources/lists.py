"""Read a list with no header, in which each line is an image's path and its label."""

import json
import re
from collections.abc import Sequence

from sightmill.core.params.schema import DataParams
from sightmill.data.sources import delimited, label_cells
from sightmill.data.sources.columns import NoLabels, NotAManifest, Table
from sightmill.data.sources.listing import EXTENSIONS, NAMES_IMAGE, SPLIT_NAMES, is_image

KIND = "a list with no header"
WITH_NAMES = f"{KIND}, and the names in synsets.txt"
# A path may hold spaces, so it ends at its extension.
_SPACED = re.compile(rf'(.+?\.(?:{EXTENSIONS})"?)(?:\s+(.*))?', re.IGNORECASE)
_NUMBER = re.compile(r"-?\d+(\.\d+)?")
_Rows = list[tuple[int, list[str]]]


def table(lines: Sequence[str], name: str, data: DataParams, classes: Sequence[str] = ()) -> Table:
    """`classes` are those that the labels number, as in CVAT's synsets.txt."""
    rows = _rows(lines, name)
    splits = [""] * len(rows)
    for place in range(1, min(len(cells) for _, cells in rows)):
        if all(cells[place].lower() in SPLIT_NAMES for _, cells in rows):
            splits = [cells.pop(place) for _, cells in rows]
            break
    if classes:
        labels = [_named(" ".join(cells[1:]).split(), classes, f"{name}, line {line}") for line, cells in rows]
    else:
        labels = _labels(rows, name, data)
    records = [(n, [cells[0], label, split]) for (n, cells), label, split in zip(rows, labels, splits, strict=True)]
    header = ["path", "label", "split" if any(splits) else ""]
    return Table(header, records, kind=WITH_NAMES if classes else KIND)


def _rows(lines: Sequence[str], name: str) -> _Rows:
    """With the path first, and no empty cell."""
    lines = ["\n" if line.startswith("#") and not NAMES_IMAGE.search(line) else line for line in lines]
    start = next(number for number, line in enumerate(lines) if NAMES_IMAGE.search(line) or number == len(lines) - 1)
    for separator in delimited.SEPARATORS:
        sample = [delimited.cells_of(line, separator) for line in lines[start : start + delimited.TITLE_LINES]]
        if any(len(cells) > 1 and any(map(_is_path, cells)) for cells in sample):
            rows = list(delimited.records(lines, start, separator, name))
            break
    else:
        rows = [(n, _spaced(line.strip())) for n, line in enumerate(lines[start:], start + 1) if line.strip()]
        words = [" ".join(cells[1:]).split() for _, cells in rows]
        # A label may hold spaces too, but is not followed by the same count of numbers on every line.
        are_columns = len(words[0]) > 2 and all(_are_numbers(found[1:]) for found in words)
        if len(set(map(len, words))) == 1 and (are_columns or {w for found in words for w in found} <= {"0", "1"}):
            rows = [(line, [cells[0], *found]) for (line, cells), found in zip(rows, words, strict=True)]
    for line, cells in rows:
        if sum(map(_is_path, cells)) != 1:
            raise NotAManifest(
                f"{name}, line {line}: {' '.join(cells)[:60]!r} is not one image's path and its label. "
                "Correct it, or start the file with a header such as path,label."
            )
    return [(line, sorted(filter(None, cells), key=_is_path, reverse=True)) for line, cells in rows]


def _spaced(line: str) -> list[str]:
    match = _SPACED.fullmatch(line)
    return [match[1].replace('"', ""), (match[2] or "").strip('"')] if match else [line]


def _is_path(cell: str) -> bool:
    return is_image(cell) or is_image(cell.partition("?")[0])


def _are_numbers(cells: Sequence[str]) -> bool:
    return all(map(_NUMBER.fullmatch, cells))


def _labels(rows: _Rows, name: str, data: DataParams) -> list[str]:
    after = [cells[1:] for _, cells in rows]
    widths = set(map(len, after))
    if widths == {0}:
        raise NoLabels(f"{name} lists images with no labels. Put each one's label after its path.")
    # Tiny ImageNet has a box after each label.
    has_boxes = widths == {5} and all(_are_numbers(cells[1:]) and not _are_numbers(cells[:1]) for cells in after)
    if max(widths) == 1 or has_boxes:
        return ["".join(cells[:1]) for cells in after]
    are_marks = len(widths) == 1 and label_cells.are_marks({cell for cells in after for cell in cells})
    if data.multi_label is True and not are_marks:
        return [json.dumps(cells) for cells in after]
    line = next(line for line, cells in rows if len(cells) > 2)
    raise NotAManifest(
        f"{name} has no header, and line {line} has several values beside the path. Start it with a header that "
        "names each column" + ("." if are_marks else ", or if all are labels, add -S data.multi_label=true.")
    )


def _named(numbers: Sequence[str], classes: Sequence[str], where: str) -> str:
    for number in numbers:
        if not (number.isdecimal() and len(number) < 10 and int(number) < len(classes)):
            raise NotAManifest(
                f"{where}: {number[:60]!r} is not the number of a line of synsets.txt, from 0 to {len(classes) - 1}. "
                "Export both files again."
            )
    return json.dumps([classes[int(number)] for number in numbers]) if numbers else ""
