"""The decisions that stand in a workspace: those of its journal, and those that came with its snapshot.

A clone has only the snapshot's. Of the stages, only `ingest` reads these. The others have what it put in the index.
"""

from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from pathlib import Path

from sightmill.artifacts import Decision, Index, Picks, Reviewed, classes_in
from sightmill.core import InputError, progress
from sightmill.core.params.schema import DataParams, Params
from sightmill.data.sources.file_names import group_in
from sightmill.data.splits import ledger
from sightmill.decisions import copies
from sightmill.decisions.journal import Journal
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions.tags import Tags


def journal_of(workspace: Workspace) -> Journal:
    return Journal(Workspace.at(workspace.home).labels)


def index_of(workspace: Workspace) -> Index:
    """For a command that must know which images have a label."""
    if not workspace.index.is_file():
        raise InputError(f"{workspace.root} has no snapshot yet. Use `sightmill run` first, or in a clone `dvc pull`.")
    return Index.read(workspace.index)


def standing(workspace: Workspace, index: Index | None) -> dict[str, Decision]:
    """By digest."""
    return {d: decision for d, decision in latest(history(workspace, index)).items() if not decision.undone}


def history(workspace: Workspace, index: Index | None) -> list[Decision]:
    return [*(index.reviewed.decisions if index else ()), *journal_of(workspace).read()]


def latest(decisions: Iterable[Decision]) -> dict[str, Decision]:
    return {decision.digest: decision for decision in sorted(decisions, key=lambda decision: decision.at)}


def copy_folders(workspace: Workspace) -> list[Path]:
    """Where a picked image's copy may be, the most lasting place first."""
    return [journal_of(workspace).images, Workspace.at(workspace.home).images / copies.FOLDER]


def group_of(workspace: Workspace, data: DataParams, decision: Decision) -> str | None:
    """Of a picked image, by the path that it had."""
    path = decision.name.removeprefix(f"{workspace.resolve(data.path)}/")
    return group_in(path, data.group_pattern) if data.group_pattern else None


def bring_in(workspace: Workspace, params: Params) -> Reviewed:
    """Copy the picked images into the snapshot. Returns what its index should say."""
    home = Workspace.at(workspace.home)
    # An experiment's copy may come with no index. A damaged one is made again, and may have had the only decisions.
    index = Index.recall(workspace.index) or Index.recall(home.index)
    if index is None and home.index.exists():
        index = Index.recall(home.accepted)
    if index is None and not journal_of(workspace).file.exists() and Tags(home.root, params.registry.name).versions():
        progress.note(
            "Warning: the earlier versions' snapshot is not here, so this run has neither their splits nor any "
            "labels that were given in review. In a clone, fetch it with `dvc pull` before the first run."
        )
    decisions = [decision for _, decision in sorted(standing(workspace, index).items())]
    memory = workspace.root / ".sightmill/cache/reviewed.json"
    reviewed = copies.mirror(
        decisions, workspace.images, copy_folders(workspace), memory, partial(group_of, workspace, params.data)
    )
    return replace(reviewed, picks=index.reviewed.picks if index else [])


def note_picks(workspace: Workspace) -> None:
    """Mark the last picks that have just arrived in the source. One that has a split already keeps it."""
    if chosen := Picks.recall(Workspace.at(workspace.home).picks):
        index, splits = Index.read(workspace.index), ledger.read(workspace.ledger)
        arrived = {pick.digest for pick in chosen.picks} & {entry.digest for entry in index.files} - splits.keys()
        picks = sorted(arrived.union(index.reviewed.picks))
        replace(index, reviewed=replace(index.reviewed, picks=picks)).write(workspace.index)


def outcome(decision: Decision) -> str:
    if decision.label is None:
        return "left out"
    agrees = list(map(classes_in, decision.source_labels)) == [classes_in(decision.label)]
    return "added" if decision.picked else "confirmed" if agrees else "relabelled"


def say(reviewed: Reviewed) -> None:
    if counts := Counter(map(outcome, reviewed.decisions)):
        progress.note(f"Decided in review: {', '.join(f'{count:,} {kind}' for kind, count in sorted(counts.items()))}")
