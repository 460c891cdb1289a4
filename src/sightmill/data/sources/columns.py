"""A table of any format as cells, and what each column is. Its cells are better evidence than its name."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum

from sightmill.core import InputError
from sightmill.core.errors import some
from sightmill.core.params.schema import DataParams
from sightmill.data.sources import label_cells, words
from sightmill.data.sources.listing import NAMES_IMAGE, naming_splits, setting, undecided

HEADLESS = "a list with no header"
# A reader's own column, for the folder that each file is in.
WITHIN = "\0"
# For each role, the column names that `auto` takes, best first, without case or punctuation.
_USUAL = {
    "path": (
        *("path", "filepath", "imagepath", "imgpath", "filename", "file", "imagefile", "imagename"),
        *("image", "img", "imageid", "id"),
    ),
    "label": ("label", "labels", "class", "classname", "category", "target", "classid"),
    "split": ("split", "subset", "set", "partition"),
    "group": ("group", "groupid"),
}
_IDS = {"id", "ids", "uid", "uuid", "no", "nr", "num", "number", "code", "key", "name"}
_MEASURE = re.compile(
    r"(image|img|file)?(id|index|width|height|size|url|date|time|timestamp|age|k?fold|caption|prompt|objects|notes?|text"
    r"|comment|format|licen[cs]e|author|source|camera|[xy](min|max|\d)?)|unnamed\d*"
)
_SAMPLED = 200


class Evidence(IntEnum):
    """For taking a column as the label."""

    RIVALS = -1
    # There is no other column.
    NONE = 0
    CELLS = 1
    NAME = 2


class NoPaths(InputError):
    """The table says nothing about these images, as a list of classes does not."""


@dataclass(frozen=True)
class Table:
    header: list[str]
    # Each with its number, and as many cells as the header.
    records: list[tuple[int, list[str]]]
    # What the numbers count.
    unit: str = "line"
    # Its format, for the opening line. It is empty for a CSV file with a header.
    kind: str = ""
    # In a labelling tool's export, the columns that may be its users' answers.
    answers: Collection[str] = ()

    def cells(self, place: int) -> list[str]:
        return [cells[place] for _, cells in self.records]

    def values(self, place: int) -> set[str]:
        return set(self.cells(place)) - {""}


def named(header: Sequence[str], data: DataParams) -> dict[str, int]:
    """The place of each role's column, as far as the names and the params say."""
    wanted, names = {role: getattr(data, f"{role}_column") for role in _USUAL}, [plain(column) for column in header]
    chosen = {plain(column) for column in wanted.values() if column and column != "auto"}
    places = {}
    for role, column in wanted.items():
        usual = [n for n in _USUAL[role] if n not in chosen] if column == "auto" else [plain(column)] if column else []
        if found := [names.index(name) for name in usual if name in names]:
            places[role] = found[0]
    return places


def of_paths(table: Table, name: str, data: DataParams, knows: Callable[[str], bool]) -> int:
    """The one whose cells name the most images. A row's number may also find one, so an extension counts for more."""
    by_name, sample = named(table.header, data).get("path"), table.records[:: 1 + len(table.records) // _SAMPLED]
    cells = {place: {row[place] for _, row in sample} - {""} for place, column in enumerate(table.header) if column}
    whole = [place for place, found in cells.items() if 2 * sum(map(bool, map(NAMES_IMAGE.search, found))) > len(found)]
    for places in (whole, cells) if data.path_column == "auto" else ():
        counts = {place: sum(map(knows, cells[place])) for place in places}
        best = [place for place, count in counts.items() if count == max(counts.values()) > len(sample) / 20]
        if by_name in best and plain(table.header[by_name]) != "id":
            return by_name
        if len({tuple(re.split(r"[/\\]", row[p])[-1].split(".")[0] for _, row in sample) for p in best}) > 1:
            options = ((f"it is {table.header[p]!r}", setting("path_column", table.header[p])) for p in best)
            raise undecided(f"More than one column of {name} names images", *options)
        if best:
            return best[0]
    if by_name is None and not (whole and data.path_column == "auto"):
        raise NoPaths(no_column("path", table.header, data, name))
    return whole[0] if by_name is None else by_name


def splits_in(table: Table, place: int, data: DataParams) -> dict[str, str]:
    """Each value that is a split, such as Training or PublicTest, or a true or false under a name such as is_valid."""
    column, values = words.of(table.header[place]), table.values(place)
    is_flag = column[:1] == ("is",) or sum(label_cells.are_marks(table.values(p)) for p in range(len(table.header))) < 2
    if (flagged := words.split_in(table.header[place])) and is_flag and label_cells.are_marks(values):
        other = "test" if flagged == "train" else "train"
        return {cell: other if label_cells.is_no(cell) else flagged for cell in (*values, "")}
    return words.splits_of(values, data.split_names) if len(values) < 10 else {}


def of_splits(table: Table, places: Collection[int], data: DataParams) -> list[int]:
    """Those among `places` that hold nothing but splits."""
    found = {place: splits_in(table, place, data) for place in places}
    return [p for p in places if found[p].keys() >= table.values(p) and set(found[p].values()) - {"val"}]


def of_labels(table: Table, left: Sequence[int], name: str, data: DataParams) -> tuple[list[int], Evidence]:
    """The columns, or the rivals for the place."""
    header, names = table.header, list(map(plain, table.header))
    if data.label_column != "auto":
        asked = [plain(data.label_column)] if plain(data.label_column) in names else data.label_column.split(",")
        if not set(map(plain, asked)) <= set(names):
            return [], Evidence.NONE
        return [names.index(column) for column in dict.fromkeys(map(plain, asked))], Evidence.NAME
    if table.answers:
        left = [place for place in left if header[place] in table.answers]
    elif (place := named(header, data).get("label")) is not None:
        _require_no_rival(table, place, left, name)
        return [place], Evidence.NAME
    left = [p for p in left if table.values(p) and not is_subject(header[p]) and names[p] not in ("fold", "kfold")]
    if table.kind == HEADLESS and len(left) == 5 and all(all(map(str.isdigit, table.values(p))) for p in left[1:]):
        # Tiny ImageNet has a box after each label.
        left = left[:1] if not all(map(str.isdigit, table.values(left[0]))) else left
    marks = [place for place in left if _holds_marks(table, place) and not is_measure(header[place])]
    if table.kind == HEADLESS and data.multi_label is True and not marks:
        return list(left), Evidence.CELLS
    others = [p for p in left if p not in marks and not is_measure(header[p]) and not is_id(header[p], "name")]
    rivals = [p for p in others if 1 < len(table.values(p)) < len(table.records) or table.answers or len(header) > 20]
    if len(marks) > 1 and not rivals and table.kind != HEADLESS:
        return marks, Evidence.CELLS
    if len(likely := sorted(rivals + marks, key=lambda place: len(table.values(place)))) == 1:
        return likely, Evidence.NAME if table.answers else Evidence.CELLS
    return (likely, Evidence.RIVALS) if likely else (list(left) * (len(left) == 1), Evidence.NONE)


def _require_no_rival(table: Table, label: int, left: Sequence[int], name: str) -> None:
    """Another column may correct the labels or add to them."""
    own, classes = table.header[label], {value for value in table.values(label) if not re.fullmatch(r"[-\d.]+", value)}
    for place in (place for place in left if words.OF_A_MODEL.isdisjoint(words.of(table.header[place]))):
        column, pairs = table.header[place], set(zip(table.cells(label), table.cells(place), strict=True))
        has_classes = 2 * len(classes & table.values(place)) > len(table.values(place))
        is_named = words.of(own)[0] in words.of(column)[-1:] and not is_subject(column)
        is_named = is_named or (plain(column) in _USUAL["label"] and words.of(own)[0] not in words.LABELS)
        is_same = len(pairs) == len(dict(pairs)) == len({b for _, b in pairs}) and not has_classes
        differs = not is_same and any(b and a != b for a, b in pairs)
        if differs and (is_named or (has_classes and not label_cells.are_marks(classes))):
            raise undecided(
                f"The columns {own!r} and {column!r} of {name} both hold labels, and differ",
                *((f"{choice!r} is right", setting("label_column", choice)) for choice in (own, column)),
                ("each adds a label", setting("label_column", f"{own},{column}")),
            )


def which_label(table: Table, rivals: Sequence[int], name: str, data: DataParams) -> InputError:
    if not rivals and table.kind == HEADLESS:
        remedy = f"Write a label after each path. If a line may have several, {setting('multi_label', 'true')}."
        return InputError(f"{name} lists images, with no column of labels. {remedy}")
    if not rivals:
        return InputError(no_column("label", table.header, data, name))
    column = "column " * (table.kind == HEADLESS)
    options = [
        (f"it is {column}{table.header[p]} ({some(sorted(table.values(p)))[:80]})", table.header[p]) for p in rivals[:4]
    ]
    options.sort(key=lambda option: table.header.index(option[1]))
    if len(marks := [table.header[place] for place in rivals if _holds_marks(table, place)]) > 1 and not column:
        options.append(("there is a column for each class", ",".join(marks)))
    several = [("all are labels", setting("multi_label", "true"))] * bool(column and not marks)
    finding = f"{name} has no header, and several values" if column else f"{name} has several columns"
    settings = ((case, setting("label_column", value)) for case, value in options)
    return undecided(f"{finding} that may be the label", *settings, *several)


def require_no_splits(table: Table, left: Sequence[int], name: str, data: DataParams) -> None:
    """A column that nothing uses may hold the splits in words that are not all known."""
    for place in left if data.split_column == "auto" else ():
        counts, column = Counter(filter(None, table.cells(place))), table.header[place]
        is_named = re.search("split|phase|fase", column.lower()) or all(map(words.is_short_for_a_split, counts))
        if 1 < len(counts) < 5 and (is_named or set(splits_in(table, place, data).values()) - {"val"}):
            values = [value for value, _ in counts.most_common()]
            raise undecided(
                f"The column {column!r} of {name} holds {some(values, 4)}",
                ("these are the splits", f"{setting('split_column', column)} and {naming_splits(data, values)}"),
                ("they are not", setting("split_column", "null")),
            )


def _holds_marks(table: Table, place: int) -> bool:
    """A few other values are mistakes, to be reported with their lines."""
    counts = Counter(filter(None, table.cells(place)))
    return 4 * sum(count for cell, count in counts.items() if label_cells.are_marks([cell])) > 3 * counts.total()


def with_zeros(table: Table) -> Table:
    """Several columns of 1 and -1 mean yes and no. Beside 0, a -1 may mean "unsure", and is left to be refused."""
    values = list(map(table.values, range(len(table.header))))
    signed = {place for place, found in enumerate(values) if "-1" in found and found <= {"1", "-1"}}
    if len(signed) < 2 or any("0" in found and found <= {"1", "0", "-1"} for found in values):
        return table
    records = [
        (number, ["0" if cell == "-1" and place in signed else cell for place, cell in enumerate(cells)])
        for number, cells in table.records
    ]
    return replace(table, records=records)


def is_subject(column: str) -> bool:
    """Such as patient or lesion_id, and not lesion_type. A bare plant or lesion may be a kind, and so a label."""
    bare = "patient|subject|participant|video|clip|session"
    return bool(re.fullmatch(f"{bare}|({words.SUBJECTS})({'|'.join(_IDS - {'name'})})|({bare})name", plain(column)))


def is_id(column: str, *but: str) -> bool:
    return len(words.of(column)) > 1 and words.of(column)[-1] in _IDS.difference(but) and not _is_of_labels(column)


def _is_of_labels(column: str) -> bool:
    return words.of(column)[0] in _USUAL["label"]


def is_measure(column: str) -> bool:
    """It describes the file or the shot, and not what is shown."""
    return bool(_MEASURE.fullmatch(plain(column)))


def no_column(role: str, header: Sequence[str], data: DataParams, name: str) -> str:
    wanted = getattr(data, f"{role}_column")
    missing = f"{role} column" if wanted == "auto" else f"column {wanted!r}"
    shown = ", ".join(repr(column[:40]) for column in [*filter(None, header)][:12])
    return (
        f"{name} has no {missing}: its header seems to be {shown}. "
        f"Start it with a header such as path,label, or name the column with -S data.{role}_column=NAME."
    )


def plain(text: str) -> str:
    return re.sub(r"[\W_]", "", unicodedata.normalize("NFKC", text).casefold()) or text
