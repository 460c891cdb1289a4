"""A table of any format as cells, and which of its columns is the path, the label, the split and the group."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace

from sightmill.core import InputError
from sightmill.core.errors import some
from sightmill.core.params.schema import DataParams
from sightmill.data.sources import folder_names, label_cells
from sightmill.data.sources.listing import NAMES_IMAGE, SPLIT_NAMES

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
LIKE_A_GROUP = re.compile("patient|subject|video|session|lesion")
_NEVER_A_LABEL = re.compile(
    r"(image|img)?(id|index|width|height|size|url|date|time|timestamp|age|k?fold|caption|prompt|objects|notes?|comment)"
    r"|unnamed\d*|is(valid|val|train|test)|(patient|subject|video|session|lesion)id|"
)


class NotAManifest(InputError):
    """The table may be something other than a manifest."""


class NoLabels(NotAManifest):
    """It can be read, and labels nothing, as a competition's list of test images."""


class NoPaths(NoLabels):
    """It cannot be what labels the images, as a list of classes or a sample submission cannot."""


@dataclass(frozen=True)
class Table:
    header: list[str]
    # Each with its number, and as many cells as the header.
    records: list[tuple[int, list[str]]]
    # What the numbers count.
    unit: str = "line"
    # Its format, for the opening line. It is empty for a CSV file with a header.
    kind: str = ""

    def values(self, place: int) -> set[str]:
        return {cells[place] for _, cells in self.records}


def named(header: Sequence[str], data: DataParams) -> dict[str, int]:
    """The place of each role's column, as far as the names and the params say."""
    wanted, names = _wanted(data), [plain(column) for column in header]
    chosen = {plain(column) for column in wanted.values() if column and column != "auto"}
    places = {}
    for role, column in wanted.items():
        usual = [n for n in _USUAL[role] if n not in chosen] if column == "auto" else [plain(column)] if column else []
        if found := [names.index(name) for name in usual if name in names]:
            places[role] = found[0]
    return places


def second_of_two(header: Sequence[str], data: DataParams) -> int | None:
    """Kaggle's two columns are an id and the target, under any name."""
    places, filled = named(header, data), [place for place, column in enumerate(header) if column]
    if data.label_column == "auto" and len(filled) == 2 and list(places) == ["path"]:
        second = sum(filled) - places["path"]
        return None if _is_split_flag(header[second]) else second
    return None


def are_usual(header: Sequence[str], data: DataParams) -> bool:
    """Whether the header alone gives the path and the label."""
    return {"path", "label"} <= named(header, data).keys() or second_of_two(header, data) is not None


def find(table: Table, name: str, data: DataParams) -> tuple[dict[str, int], list[int]]:
    """The place of each role's column. With no label column, also the places of the columns that are classes."""
    header, places, marks = table.header, named(table.header, data), list[int]()
    if "path" not in places and data.path_column == "auto" and len(paths := _path_columns(table)) == 1:
        places["path"] = paths[0]
    if "path" not in places:
        raise NoPaths(no_column("path", header, data, name))
    if "label" not in places:
        if not table.kind and (second := second_of_two(header, data)) is not None:
            marks = [second]
        else:
            marks = _label_columns(table, places, name, data)
        if len(marks) == 1:
            places["label"] = marks.pop()
    for role, column in _wanted(data).items():
        if role not in places and role != "label" and column not in ("auto", None):
            raise InputError(no_column(role, header, data, name))
        if role in places and list(map(plain, header)).count(plain(header[places[role]])) > 1:
            raise InputError(f"{name} has two columns called {header[places[role]]!r}. Rename one.")
    return places, marks


def of_roboflow(table: Table, path: str, data: DataParams) -> tuple[dict[str, int], list[int]] | None:
    """In _classes.csv, all that follows the file's name is a class, even if it is called target or set."""
    marks = [place for place, column in enumerate(table.header) if column][1:]
    is_named = path.rpartition("/")[2] == "_classes.csv" and plain(table.header[0]) == "filename"
    if is_named and data.label_column == "auto" and any(label_cells.are_marks(table.values(p)) for p in marks):
        return {"path": 0}, marks
    return None


def _path_columns(table: Table) -> list[int]:
    sample = [cells for _, cells in table.records[:100]]
    places = range(len(table.header))
    return [p for p in places if 2 * sum(bool(NAMES_IMAGE.search(cells[p])) for cells in sample) > len(sample)]


def _label_columns(table: Table, places: dict[str, int], name: str, data: DataParams) -> list[int]:
    """The only column that is left, or the columns of ones and zeros if nothing else could be the label."""
    header = table.header
    if data.label_column != "auto":
        names, asked = list(map(plain, header)), [plain(column) for column in data.label_column.split(",")]
        if set(asked) <= set(names):
            return [names.index(column) for column in dict.fromkeys(asked)]
        raise NoLabels(no_column("label", header, data, name))
    left = [place for place, column in enumerate(header) if column and place not in places.values()]
    values = {place: table.values(place) for place in left}
    marks = [place for place in left if _holds_marks(table, place) and not _is_split_flag(header[place])]
    others = [place for place in left if place not in marks and not _NEVER_A_LABEL.fullmatch(plain(header[place]))]
    rivals = [place for place in others if 1 < len(values[place]) < len(table.records)]
    if len(marks) > 1 and not rivals:
        return marks
    if len(left) == 1 and (marks or others) and plain(header[left[0]]) != "text":
        return left
    likely = sorted(rivals + marks, key=lambda place: len(values[place]))
    shown = [f"{header[place]} ({some(sorted(filter(None, values[place])))[:80]})" for place in likely]
    hint = f" It may be {some(shown, 4, ', or ')}." if shown else ""
    if len(marks) > 1:
        hint += f" For a column a class, list them: -S 'data.label_column={','.join(header[p] for p in marks)}'."
    raise NoLabels(no_column("label", header, data, name) + hint)


def _holds_marks(table: Table, place: int) -> bool:
    """A few other values are mistakes, to be reported with their lines."""
    counts = Counter(cells[place] for _, cells in table.records if cells[place])
    return 4 * sum(count for cell, count in counts.items() if label_cells.are_marks([cell])) > 3 * counts.total()


def with_zeros(table: Table) -> Table:
    """Several columns of 1 and -1 mean yes and no. Beside 0, a -1 may mean "unsure", and is left to be refused."""
    values = list(map(table.values, range(len(table.header))))
    signed = {place for place, found in enumerate(values) if "-1" in found and found <= {"1", "-1"}}
    if len(signed) < 2 or any("0" in found and found <= {"1", "0", "-1", ""} for found in values):
        return table
    records = [
        (number, ["0" if cell == "-1" and place in signed else cell for place, cell in enumerate(cells)])
        for number, cells in table.records
    ]
    return replace(table, records=records)


def split_in(cell: str, column: str) -> str | None:
    """As in Training or PublicTest, or a true or false under a name such as is_valid."""
    if _is_split_flag(column) and (flagged := folder_names.split_in(column)) and label_cells.are_marks([cell]):
        return ("test" if flagged == "train" else "train") if label_cells.is_no(cell) else flagged
    return SPLIT_NAMES.get(plain(cell)) or folder_names.split_in(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", cell))


def _is_split_flag(column: str) -> bool:
    """Such as fastai's is_valid."""
    return plain(column) in ("fold", "kfold") or (column.startswith("is") and bool(folder_names.split_in(column)))


def no_column(role: str, header: Sequence[str], data: DataParams, name: str) -> str:
    wanted = _wanted(data)[role]
    missing = f"{role} column" if wanted == "auto" else f"column {wanted!r}"
    shown = ", ".join(repr(column[:40]) for column in [*filter(None, header)][:12])
    return (
        f"{name} has no {missing}: its header seems to be {shown}. "
        f"Start it with a header such as path,label, or name the column with -S data.{role}_column=NAME."
    )


def _wanted(data: DataParams) -> dict[str, str | None]:
    return {role: getattr(data, f"{role}_column") for role in _USUAL}


def plain(text: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold()) or text
