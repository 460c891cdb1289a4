"""Read Label Studio's exports: JSON, JSON-MIN and CSV. Each becomes a table with a row for each annotation."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from sightmill.core import InputError
from sightmill.data.sources import columns
from sightmill.data.sources.columns import Table
from sightmill.data.sources.json_records import Records

KIND = "Label Studio's export"
_BOOKKEEPING = {"id", "annotationid", "annotator", "createdat", "updatedat", "leadtime", "agreement"}


def has_tasks(records: Records) -> bool:
    return isinstance(records[0][1].get("data"), dict)


def flattened(tasks: Records, name: str) -> tuple[Records, set[str]]:
    """The full export in the form of JSON-MIN, and its questions. What a model predicted is never a label."""
    try:
        records = [(number, task["data"], answers) for number, task in tasks for answers in _annotations(task)]
        questions = {question for _, _, answers in records for question in answers or ()}
        blank = dict.fromkeys(questions) | {"annotator": ""}
        rows = [(n, data | blank | (answers or {}) | {"annotation_id": answers}) for n, data, answers in records]
    except (AttributeError, KeyError, TypeError):
        raise InputError(f"{name} is not in the form of Label Studio's tasks. Export it again, as JSON.") from None
    if not questions:
        raise InputError(
            f"{name} has no annotation with a choice. Label whole images with Label Studio's Choices, and export again."
        )
    return rows, questions


def _annotations(task: Mapping[str, Any]) -> list[dict[str, Any] | None]:
    """Each one's answers, by question."""
    annotations = task.get("annotations") or task.get("completions") or []
    done = [found for found in annotations if not (found.get("was_cancelled") or found.get("skipped"))]
    return [
        {str(r.get("from_name", "choice")): r["value"] for r in annotation["result"] if _is_choice(r.get("value", {}))}
        for annotation in [found for found in done if found.get("ground_truth")] or done
    ] or [None]


def _is_choice(value: Mapping[str, Any]) -> bool:
    """One with a position belongs to a box, not to the image."""
    return bool(value.keys() & {"choices", "taxonomy"}) and not value.keys() & {"x", "points", "rle"}


def is_export(table: Table) -> bool:
    return {"annotationid", "annotator"} <= set(map(columns.plain, table.header))


def without_bookkeeping(table: Table) -> tuple[Table, list[bool]]:
    """Also whether someone submitted each row, and did not skip it."""
    place = list(map(columns.plain, table.header)).index("annotationid")
    header = ["" if columns.plain(column) in _BOOKKEEPING else column for column in table.header]
    # The shorter exports do not say which columns were imported with the tasks. These are the templates' questions.
    answers = table.answers or {column for column in header if column.lower().startswith(("choice", "taxonomy"))}
    return replace(table, header=header, kind=KIND, answers=answers or set(header)), [
        bool(cells[place]) for _, cells in table.records
    ]
