"""Parse a table of any format into rows, each an image's path and what the table says of it."""

import posixpath
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from sightmill.artifacts import Label, classes_in
from sightmill.core import InputError, tables
from sightmill.core.errors import some
from sightmill.core.params.schema import DataParams
from sightmill.data.files import trees
from sightmill.data.files.trees import Tree
from sightmill.data.sources import boxes, columns, cvat, delimited, json_records, label_cells, label_studio, lists
from sightmill.data.sources.columns import Evidence, Table
from sightmill.data.sources.finder import Finder, Row, without_secrets
from sightmill.data.sources.listing import NAMES_IMAGE, naming_splits, setting, undecided

SUFFIXES = (".csv", ".tsv", ".tab", ".txt", ".json", ".jsonl", ".ndjson", ".xml")
MOST_BYTES = 256 << 20
_WITHOUT_COLUMNS = (lists.WITH_NAMES, cvat.KIND, boxes.KIND)


@dataclass(frozen=True)
class Manifest:
    rows: list[Row]
    kind: str
    # How it was understood, for the opening line.
    reading: str
    evidence: Evidence
    # Why it gives no labels, if it gives none.
    lack: InputError | None
    # The columns that have no role, with a cell for each row.
    others: dict[str, list[str]]

    def classes(self) -> set[str]:
        return {name for row in self.rows if row.label for name in classes_in(row.label)}


def table_in(tree: Tree, path: str, data: DataParams, finder: Finder) -> Table:
    name, suffix = tree.name(path), posixpath.splitext(path)[1].lower()
    content = trees.read(tree, path, MOST_BYTES)
    if suffix == ".xml":
        return cvat.table(content, name, data.split_names)
    if "json" in suffix:
        if isinstance(document := json_records.document(content, name), dict) and "images" in document:
            return boxes.of_coco(document, name)
        if label_studio.has_tasks(records := json_records.records_in(document, name)):
            records, questions = label_studio.flattened(records, name)
            return replace(json_records.table(records, name, "task", label_studio.KIND), answers=questions)
        return json_records.table(records, name, "item", "JSON")
    lines = delimited.lines_of(content, name, data.encoding)
    if table := delimited.table(lines, name, data, finder.names_image):
        return table
    synsets, classes = posixpath.join(posixpath.dirname(path), "synsets.txt"), []
    if tree.get(synsets):
        classes = delimited.lines_of(trees.read(tree, synsets, MOST_BYTES), tree.name(synsets), data.encoding)
    return lists.table(lines, name, finder.names_image, [line.strip() for line in classes if line.strip()])


def parse(table: Table, name: str, data: DataParams, finder: Finder) -> Manifest:
    # CVAT does not record whether anyone looked at an image that has no tag.
    submitted = [table.kind != cvat.KIND] * len(table.records)
    if label_studio.is_export(table):
        table, submitted = label_studio.without_bookkeeping(table)
    if table.kind in _WITHOUT_COLUMNS:
        data = data.model_copy(update={"path_column": "auto", "label_column": "auto"})
    places, found, evidence, left = _roles(table := columns.with_zeros(table), name, data, finder)
    labels: Sequence[Label | None] = [None] * len(table.records)
    how, lack = "", None
    if evidence is Evidence.RIVALS or not found:
        lack = columns.which_label(table, found, name, data)
    elif len(found) > 1:
        labels, how = _marked(table, found, name)
    else:
        places["label"] = found[0]
        labels, how = _written(table, places, name, submitted, data, evidence > Evidence.NONE)
    rows = _rows(table, labels, places, name, data)
    if not lack and not any(labels):
        lack = InputError(f"{name} has no row with a label under {table.header[found[0]]!r}. Add a row for each image.")
    if table.kind == label_studio.KIND:
        rows = _agreed(rows)
    has_columns = table.kind not in (*_WITHOUT_COLUMNS, columns.HEADLESS)
    roles = [
        f"{role} from {table.header[p]!r}" for role, p in sorted(places.items(), key=lambda r: r[1]) if has_columns
    ]
    others = {table.header[place]: table.cells(place) for place in left}
    return Manifest(rows, table.kind, ", ".join(filter(None, [table.kind, *roles, how])), evidence, lack, others)


def _roles(
    table: Table, name: str, data: DataParams, finder: Finder
) -> tuple[dict[str, int], list[int], Evidence, list[int]]:
    """The places of the path, split and group; what `columns.of_labels` says; and the places that are left."""
    header, places = table.header, columns.named(table.header, data)
    places["path"], label = columns.of_paths(table, name, data, finder.knows), places.pop("label", None)
    left = [p for p, column in enumerate(header) if column not in ("", columns.WITHIN) and p != places["path"]]
    if data.split_column is None:
        unwanted = columns.named(header, data.model_copy(update={"split_column": "auto"})).get("split")
        left = [place for place in left if place != unwanted]
    # In Roboflow's _classes.csv, all that follows the file's name is a class, even if it is called target or set.
    if name.endswith("/_classes.csv") and data.label_column == "auto" and len(left) > 1:
        return {"path": places["path"]}, left, Evidence.NAME, []
    splits = columns.of_splits(table, [place for place in left if place != label], data)
    if data.split_column == "auto" and "split" not in places and splits:
        if len({tuple(table.cells(place)) for place in splits}) > 1:
            options = ((f"it is {header[place]!r}", setting("split_column", header[place])) for place in splits)
            raise undecided(f"More than one column of {name} holds splits", *options)
        places = {role: place for role, place in places.items() if place != splits[0]} | {"split": splits[0]}
    left = [place for place in left if place not in (*places.values(), *splits, label) or table.answers]
    found, evidence = columns.of_labels(table, [p for p in left if p not in (*places.values(), *splits)], name, data)
    left = [
        place for place in left if place not in places.values() and (evidence < Evidence.CELLS or place not in found)
    ]
    if "split" not in places:
        columns.require_no_splits(table, [place for place in left if evidence or place not in found], name, data)
    for role in ("split", "group"):
        if evidence is Evidence.NAME and role not in places and getattr(data, f"{role}_column") not in ("auto", None):
            raise InputError(columns.no_column(role, header, data, name))
    for place in (*places.values(), *found):
        if list(map(columns.plain, header)).count(columns.plain(header[place])) > 1:
            raise InputError(f"{name} has two columns called {header[place]!r}. Rename one.")
    return places, found, evidence, left


def _marked(table: Table, marks: Sequence[int], name: str) -> tuple[Sequence[Label | None], str]:
    """The labels in several columns, of ones and zeros or else of names, and which those are."""
    classes = [tables.as_written(table.header[place]) for place in marks]
    rows = [(f"{name}, {table.unit} {number}", [cells[place] for place in marks]) for number, cells in table.records]
    values = {cell for _, cells in rows for cell in cells} - {""}
    if not any(label_cells.are_marks([cell]) for cell in values) or table.kind == columns.HEADLESS:
        named = [label_cells.as_tuple(map(tables.as_written, cells), where) or None for where, cells in rows]
        return named, f"labels from {some(classes, 6)}"
    # Where the table writes its zeros, a row that is all blank has not been filled in.
    has_zeros = any(map(label_cells.is_no, values))
    labels = [
        label_cells.marked(classes, cells, where) if any(cells) or not has_zeros else None for where, cells in rows
    ]
    return labels, f"a column for each of {some(classes, 6)}"


def _written(
    table: Table, places: Mapping[str, int], name: str, submitted: Sequence[bool], data: DataParams, is_likely: bool
) -> tuple[Sequence[Label | None], str]:
    """The labels in one column, and how its cells were split."""
    cells, distinct, is_studio = table.cells(places["label"]), table.values(places["label"]), table.answers
    joined = label_cells.list_among(distinct) if data.multi_label == "auto" and is_likely and not is_studio else None
    if joined and not joined[1]:
        raise undecided(
            f"{name} has the label {joined[0]!r}, which holds the names of other labels",
            ("it lists several labels", setting("multi_label", "true")),
            ("it is a class of its own", setting("multi_label", "false")),
        )
    pairs, separators = set(zip(table.cells(places["path"]), cells, strict=True)), []
    if joined or (data.multi_label is True and not is_studio):
        separators = label_cells.separators_in(distinct, rows_repeat=len(pairs) > len(dict(pairs)))
    # A column of lists says "none of the classes" with [], so an empty cell there says nothing. Only Label Studio's
    # full export, whose rows are tasks, always tells an answer of nothing from a task that was skipped.
    are_lists = all(label_cells.list_in(cell) is not None for cell in distinct)
    blank_is_none = table.unit == "task" or (data.multi_label is True and (is_studio or not are_lists))
    known: dict[str, Label | None] = {"": () if blank_is_none else None}
    for cell, (number, _) in zip(cells, table.records, strict=True):
        if cell not in known:
            known[cell] = label_cells.label_in(cell, separators, f"{name}, {table.unit} {number}")
    labels = [known[c] if done or (c and not is_studio) else None for c, done in zip(cells, submitted, strict=True)]
    how = " and ".join("spaces" if separator == " " else repr(separator) for separator in separators)
    return labels, how and f"labels split at {how}"


def _rows(
    table: Table, labels: Sequence[Label | None], places: Mapping[str, int], name: str, data: DataParams
) -> list[Row]:
    splits = {"": ""} | dict.fromkeys(data.split_names, "")
    splits |= columns.splits_in(table, places["split"], data) if "split" in places else {}
    places, rows = {**places, "within": table.header.index(columns.WITHIN)} if table.kind == cvat.KIND else places, []
    has_suffixes = all(map(NAMES_IMAGE.search, table.cells(places["path"])[:1])) and table.kind == columns.HEADLESS
    for (number, cells), label in zip(table.records, labels, strict=True):
        place, value = f"{table.unit} {number}", defaultdict(str, {role: cells[p] for role, p in places.items()})
        if not value["path"] or (has_suffixes and not NAMES_IMAGE.search(value["path"])):
            column = table.header[places["path"]]
            raise InputError(f"{name}, {place}: there is no path under {column!r}. Complete or remove the row.")
        if value["split"] not in splits:
            unknown = [
                cell[:60] for cell, _ in Counter(table.cells(places["split"])).most_common() if cell not in splits
            ]
            raise undecided(
                f"{name}, {place}: the split {value['split'][:60]!r} is not train, val or test",
                ("it is one of them", naming_splits(data, unknown)),
                ("the column holds no splits", setting("split_column", "null")),
            )
        group = unicodedata.normalize("NFC", tables.as_written(value["group"])) or None
        rows.append(
            Row(
                place,
                without_secrets(value["path"]),
                label,
                splits[value["split"]] or None,
                group,
                value["within"] or None,
            )
        )
    return rows


def _agreed(rows: Sequence[Row]) -> list[Row]:
    """Repeated rows are different people's answers here, and an image on which they disagree has no label."""
    answers = defaultdict(set)
    for row in rows:
        answers[row.path, row.label is None].add(classes_in(row.label or ()))
    disputed = "{}, where the annotators disagree and none is marked as the ground truth"
    return [
        replace(r, label=None, place=disputed.format(r.place)) if len(answers[r.path, False]) > 1 else r for r in rows
    ]
