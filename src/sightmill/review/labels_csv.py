"""Write a workspace's dataset as a manifest, with the decisions made in `review` applied."""

import os
from collections.abc import Iterator
from pathlib import Path

from sightmill.artifacts import Index, Label
from sightmill.core import InputError, tables
from sightmill.core.params import file as params_file
from sightmill.core.params.schema import DataParams
from sightmill.data import applying
from sightmill.data.sources import archives
from sightmill.data.sources.trees import DiskFile, printable
from sightmill.data.splits import ledger
from sightmill.workspace import dataset, source
from sightmill.workspace.layout import OWNED_FOLDERS, Workspace

HEADER = ("path", "label", "split", "group", "decision")


def write(workspace: Workspace, target: Path) -> int:
    """Returns the number of rows."""
    if target.suffix.lower() != ".csv" or target.is_dir():
        raise InputError(f"--export {target} is not a CSV file's name. Give one such as labels.csv.")
    if target.resolve().is_relative_to(workspace.resolve(_data(workspace).path).resolve()):
        raise InputError(f"{target} would be in the source, where Sightmill never writes. Choose another place.")
    if any(target.resolve().is_relative_to(workspace.root / name) for name in OWNED_FOLDERS):
        raise InputError(f"{target} is in a folder that runs overwrite. Choose another place.")
    if not os.access(target.parent, os.W_OK) or not target.parent.is_dir():
        raise InputError(f"{target.parent} is not a folder that you can write to. Choose another place.")
    tables.write_csv(target, HEADER, found := list(rows(workspace)))
    return len(found)


def rows(workspace: Workspace) -> Iterator[tuple[Label, ...]]:
    """An image that was left out has no label, so a run passes over it."""
    index, data = dataset.index_of(workspace), _data(workspace)
    decisions, splits = dataset.standing(workspace, index), ledger.read(workspace.ledger)
    picks = set(index.reviewed.picks)
    today, places = _source_files(workspace, data, index)

    def cells(label: Label | None, split: str) -> tuple[Label, str]:
        return ("", "") if (label := today.task.fitted(label)) is None else (label, split)

    for entry in today.images:
        decision = decisions.get(entry.digest)
        label, outcome = (decision.label, dataset.outcome(decision)) if decision else (entry.label, "")
        if entry.digest in picks or (decision and decision.picked):
            split = "train"
        else:
            split = entry.split if entry.split in ("val", "test") else splits.get(entry.digest, entry.split or "")
        place = places.get(entry.path, workspace.images / entry.path)
        yield str(place), *cells(label, split), entry.group or "", outcome
    known, folders = applying.source_labels(today.files), dataset.copy_folders(workspace)
    for decision in decisions.values():
        if decision.picked and decision.digest not in known:
            files = [folder / decision.file_name for folder in folders]
            # An image that was only ever left out has no copy.
            path = str(next(filter(Path.is_file, files), files[0])) if decision.label is not None else decision.name
            yield (
                path,
                *cells(decision.label, "train"),
                dataset.group_of(workspace, data, decision) or "",
                dataset.outcome(decision),
            )


def _source_files(workspace: Workspace, data: DataParams, index: Index) -> tuple[Index, dict[str, Path]]:
    """Today's, and where each is. If they are not files on this disk, the snapshot's copies stand in."""
    if source.is_absent(data, workspace) or archives.is_archive(workspace.resolve(data.path)):
        return index, {}
    listing = source.scan(data, workspace)
    if not (places := {f.path: f.content.text for f in listing.files if isinstance(f.content, DiskFile)}):
        return index, {}
    # A manifest cannot hold a name that is not UTF-8.
    named = {path: Path(place) for path, place in places.items() if printable(place) == place}
    return source.snapshot_of(workspace).preview(listing), named


def _data(workspace: Workspace) -> DataParams:
    return params_file.check_part(params_file.read(workspace.params), "data.").data
