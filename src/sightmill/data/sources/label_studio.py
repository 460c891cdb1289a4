"""Read Label Studio's exports: JSON, JSON-MIN and CSV. Each becomes a table with a row for each annotation."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from sightmill.core.params.schema import DataParams
from sightmill.data.sources import columns
from sightmill.data.sources.columns import NotAManifest, Table
from sightmill.data.sources.json_records import Records
from sightmill.data.sources.listing import NAMES_IMAGE

KIND = "Label Studio's export"
_BOOKKEEPING = {"id", "annotationid", "annotator", "createdat", "updatedat", "leadtime", "agreement"}


def has_tasks(records: Records) -> bool:
    return isinstance(records[0][1].get("data"), dict)


def flattened(tasks: Records, name: str, data: DataParams) -> Records:
    """The full export in the form of JSON-MIN. What a model predicted is never a label."""
    try:
        records = [(number, record) for number, task in tasks for record in _annotations(task, data)]
    except (AttributeError, KeyError, TypeError):
        raise NotAManifest(f"{name} is not in the form of Label Studio's tasks. Export it again, as JSON.") from None
    if not any(isinstance(value, dict) for _, record in records for value in record.values()):
        raise NotAManifest(
            f"{name} has no annotation with a choice. Label whole images with Label Studio's Choices, and export again."
        )
    return records


def _annotations(task: Mapping[str, Any], data: DataParams) -> Iterator[dict[str, Any]]:
    keys = list(task["data"])
    images = [key for key in keys if NAMES_IMAGE.search(str(task["data"][key]))]
    places = columns.named(keys, data)
    kept = [keys[place] for role, place in places.items() if role in ("split", "group")]
    if "path" in places and (data.path_column != "auto" or not images or keys[places["path"]] in images):
        images = [keys[places["path"]]]
    record = {key: str(task["data"][key] or "") for key in (*images, *kept)} | {"annotator": ""}
    annotations = task.get("annotations") or task.get("completions") or []
    done = [found for found in annotations if not (found.get("was_cancelled") or found.get("skipped"))]
    if not done:
        yield record | {"annotation_id": ""}
    for annotation in [found for found in done if found.get("ground_truth")] or done:
        results = [result for result in annotation["result"] if _is_choice(result.get("value", {}))]
        yield record | {"annotation_id": "done"} | {str(r.get("from_name", "choice")): r["value"] for r in results}


def _is_choice(value: Mapping[str, Any]) -> bool:
    """One with a position belongs to a box, not to the image."""
    return bool(value.keys() & {"choices", "taxonomy"}) and not value.keys() & {"x", "points", "rle"}


def is_export(table: Table) -> bool:
    return {"annotationid", "annotator"} <= set(map(columns.plain, table.header))


def without_bookkeeping(table: Table) -> tuple[Table, list[bool]]:
    """Also whether someone submitted each row, and did not skip it."""
    place = list(map(columns.plain, table.header)).index("annotationid")
    header = ["" if columns.plain(column) in _BOOKKEEPING else column for column in table.header]
    return replace(table, header=header, kind=KIND), [bool(cells[place]) for _, cells in table.records]
