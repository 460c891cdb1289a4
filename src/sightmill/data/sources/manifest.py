"""Parse a table of any format into rows, each an image's path and its labels."""

import posixpath
import unicodedata
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from string import digits

from sightmill.artifacts import Label, classes_in
from sightmill.core import InputError, tables
from sightmill.core.errors import some
from sightmill.core.params.schema import DataParams
from sightmill.data.sources import columns, cvat, delimited, json_records, label_cells, label_studio, lists, trees
from sightmill.data.sources.columns import NoLabels, NotAManifest, Table
from sightmill.data.sources.trees import Tree

CSV_SUFFIXES = (".csv", ".tsv", ".tab")
SUFFIXES = (*CSV_SUFFIXES, ".txt", ".json", ".jsonl", ".ndjson", ".xml")
MOST_BYTES = 256 << 20
_WITHOUT_COLUMNS = (lists.KIND, lists.WITH_NAMES, cvat.KIND)


@dataclass(frozen=True, slots=True)
class Row:
    # Such as "line 7".
    place: str
    path: str
    # None where the image has not been labelled.
    label: Label | None
    split: str | None
    group: str | None


@dataclass(frozen=True)
class Manifest:
    rows: list[Row]
    # How it was understood, for the opening line.
    reading: str
    warnings: list[str]
    # A CSV file whose header names a path and a label column.
    is_plain: bool
    # Written by a labelling tool.
    is_export: bool
    # No column is named as the label, so those that were left are taken for it.
    is_guessed: bool

    def classes(self) -> set[str]:
        return {name for row in self.rows if row.label for name in classes_in(row.label)}


def parse(tree: Tree, path: str, data: DataParams) -> Manifest:
    name, table = tree.name(path), _table(tree, path, data)
    # CVAT does not record whether anyone looked at an image that has no tag.
    submitted = [table.kind != cvat.KIND] * len(table.records)
    if label_studio.is_export(table):
        table, submitted = label_studio.without_bookkeeping(table)
    if table.kind in _WITHOUT_COLUMNS:
        data = data.model_copy(update={"path_column": "auto", "label_column": "auto"})
    table = columns.with_zeros(table)
    places, marks = columns.of_roboflow(table, path, data) or columns.find(table, name, data)
    is_plain = not table.kind and not marks and columns.are_usual(table.header, data)
    try:
        labels, how = _marked(table, marks, name) if marks else _written(table, places, name, submitted, data)
        rows = [_row(table, record, label, places, name) for record, label in zip(table.records, labels, strict=True)]
    except InputError as error:
        raise error if is_plain else NotAManifest(str(error)) from None
    if not any(row.label for row in rows):
        under = f" under {table.header[places['label']]!r}" if "label" in places else ""
        raise NoLabels(f"{name} has no row with a label{under}. Add a row for each image.")
    warnings = [
        *_unused_groups(table.header, places, marks, data),
        *_unused_splits_and_labels(table, places, marks, data),
    ]
    if table.kind == label_studio.KIND and data.multi_label is True:
        rows = _agreed(rows, warnings)
    roles = [f"{role} from {table.header[p]!r}" for role, p in places.items() if table.kind not in _WITHOUT_COLUMNS]
    is_export = table.kind in (label_studio.KIND, cvat.KIND, lists.WITH_NAMES)
    is_guessed = not is_export and data.label_column == "auto" and "label" not in columns.named(table.header, data)
    return Manifest(rows, ", ".join(filter(None, [table.kind, *roles, how])), warnings, is_plain, is_export, is_guessed)


def _table(tree: Tree, path: str, data: DataParams) -> Table:
    name, suffix = tree.name(path), posixpath.splitext(path)[1].lower()
    content = trees.read(tree, path, MOST_BYTES)
    if suffix == ".xml":
        return cvat.table(content, name)
    if "json" in suffix:
        records = json_records.parse(content, name, has_lines=suffix != ".json")
        if label_studio.has_tasks(records):
            return json_records.table(label_studio.flattened(records, name, data), name, "task", label_studio.KIND)
        return json_records.table(records, name, *(("item", "JSON") if suffix == ".json" else ("line", "JSON Lines")))
    lines = delimited.lines_of(content, name, data.encoding)
    if table := delimited.table(lines, name, data):
        return table
    synsets, classes = posixpath.join(posixpath.dirname(path), "synsets.txt"), []
    if tree.get(synsets):
        classes = delimited.lines_of(trees.read(tree, synsets, MOST_BYTES), tree.name(synsets), data.encoding)
    return lists.table(lines, name, data, [line.strip() for line in classes if line.strip()])


def _marked(table: Table, marks: Sequence[int], name: str) -> tuple[list[Label | None], str]:
    """The labels in several columns, of ones and zeros or else of names, and which those are."""
    classes = [tables.as_written(table.header[place]) for place in marks]
    rows = [(f"{name}, {table.unit} {number}", [cells[place] for place in marks]) for number, cells in table.records]
    values = {cell for _, cells in rows for cell in cells} - {""}
    if not any(label_cells.are_marks([cell]) for cell in values):
        named = [label_cells.as_tuple(map(tables.as_written, cells), where) or None for where, cells in rows]
        return [*named], f"labels from {some(classes, 6)}"
    # Where the table writes its zeros, a row that is all blank has not been filled in.
    has_zeros = any(map(label_cells.is_no, values))
    labels: list[Label | None] = [
        label_cells.marked(classes, cells, where) if any(cells) or not has_zeros else None for where, cells in rows
    ]
    return labels, f"a column for each of {some(classes, 6)}"


def _written(
    table: Table, places: Mapping[str, int], name: str, submitted: Sequence[bool], data: DataParams
) -> tuple[list[Label | None], str]:
    """The labels in one column, and how its cells were split."""
    cells, separators = [row[places["label"]] for _, row in table.records], ""
    distinct, is_studio = set(cells) - {""}, table.kind == label_studio.KIND
    if data.multi_label is True and not is_studio:
        pairs = {(row[places["path"]], row[places["label"]]) for _, row in table.records}
        separators = label_cells.separators_in(distinct, rows_repeat=len(pairs) > len(dict(pairs)))
    # A column of lists says "none of the classes" with [], so an empty cell there says nothing. Only Label Studio's
    # full export, whose rows are tasks, always tells an answer of nothing from a task that was skipped.
    are_lists = all(label_cells.list_in(cell) is not None for cell in distinct)
    blank_is_none = table.unit == "task" or (data.multi_label is True and (is_studio or not are_lists))
    known: dict[str, Label] = {}
    labels: list[Label | None] = []
    for cell, (number, _), is_submitted in zip(cells, table.records, submitted, strict=True):
        if cell and cell not in known:
            known[cell] = label_cells.label_in(cell, separators, f"{name}, {table.unit} {number}")
        labels.append(known[cell] if cell else () if blank_is_none and is_submitted else None)
    how = "spaces" if separators == " " else " and ".join(map(repr, separators))
    if data.multi_label is True and not (separators or are_lists) and any(" " in cell for cell in distinct):
        return labels, "labels not split at spaces"
    return labels, f"labels split at {how}" if separators else ""


def _row(table: Table, record: tuple[int, list[str]], label: Label | None, places: Mapping[str, int], name: str) -> Row:
    place, value = f"{table.unit} {record[0]}", {role: record[1][column] for role, column in places.items()}
    if not value["path"]:
        raise InputError(
            f"{name}, {place}: there is no path under {table.header[places['path']]!r}. Complete or remove the row."
        )
    split = columns.split_in(value["split"], table.header[places["split"]]) if value.get("split") else None
    if value.get("split") and split is None:
        raise InputError(
            f"{name}, {place}: the split {value['split'][:60]!r} is not train, val or test. "
            "Correct it, or ignore the column with -S data.split_column=null."
        )
    group = unicodedata.normalize("NFC", tables.as_written(value.get("group", "")))
    return Row(place, value["path"], label, split, group or None)


def _agreed(rows: Sequence[Row], warnings: list[str]) -> list[Row]:
    """Repeated rows would be joined, and here they are different people's answers."""
    answers = defaultdict(set)
    for row in rows:
        if row.label is not None:
            answers[row.path].add(classes_in(row.label))
    if disputed := {path for path, labels in answers.items() if len(labels) > 1}:
        warnings.append(
            f"The annotators disagree on {len(disputed):,} of the images, such as {min(disputed)}, so those have no "
            "label. Mark one annotation of each as the ground truth, and export as JSON."
        )
    return [replace(row, label=None) if row.path in disputed else row for row in rows]


def _unused_groups(
    header: Sequence[str], places: Mapping[str, int], marks: Sequence[int], data: DataParams
) -> Iterator[str]:
    if "group" in places or data.group_pattern or not data.group_column:
        return
    for place, column in enumerate(header):
        if columns.LIKE_A_GROUP.search(column.lower()) and place not in (*places.values(), *marks):
            yield (
                f"The column {column!r} is not used. To keep each one's images in one split, "
                "set data.group_column to it."
            )


def _unused_splits_and_labels(
    table: Table, places: Mapping[str, int], marks: Sequence[int], data: DataParams
) -> Iterator[str]:
    label = table.header[places["label"]] if "label" in places else None
    for place, column in enumerate(table.header):
        if not column or place in (*places.values(), *marks):
            continue
        values = table.values(place) - {""}
        splits = {columns.split_in(value, column) for value in values} if len(values) < 10 else set()
        if "split" not in places and data.split_column and None not in splits and len(splits) > 1:
            yield f"The column {column!r} is not used. If it gives the splits, set data.split_column to it."
        elif label and values and columns.plain(column).rstrip(digits) == columns.plain(label).rstrip(digits):
            yield f"The column {column!r} is not used. If it adds a label, add -S 'data.label_column={label},{column}'."
