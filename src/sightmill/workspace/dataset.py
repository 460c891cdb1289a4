"""A workspace's table of examples: as of its snapshot, as the next run would make it, or for other images."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

from sightmill.artifacts import Example, Index, Reviewed, Skipped
from sightmill.core import InputError, storage
from sightmill.core.params import file as params_file
from sightmill.core.params.schema import DataParams, Params
from sightmill.data import rereading, snapshot
from sightmill.data.files.trees import printable
from sightmill.data.pixels import PixelCache
from sightmill.data.sources.file_names import match_in
from sightmill.data.sources.listing import Listing
from sightmill.data.sources.task import excluded_labels
from sightmill.data.splits import ledger
from sightmill.workspace import source
from sightmill.workspace.layout import Workspace
from sightmill.workspace.writer import writing

if TYPE_CHECKING:
    from sightmill.data.examples import Table

# The picked images' folder in the snapshot. It is hidden, so that no path of a source is in it, and a copy of the
# snapshot does not have it as a class.
REVIEWED = ".reviewed"
_LOST = "Sightmill's copy is missing or damaged; give the original to `sightmill review`"


def of_snapshot(workspace: Workspace, params: Params) -> Table:
    """From what `ingest` brought in, and nothing else."""
    index, splits = Index.read(workspace.index), ledger.read(workspace.ledger)
    return _table(index, workspace.images, workspace.cache("pixels"), splits, params)


@contextmanager
def today(workspace: Workspace, params: Params) -> Iterator[Table]:
    """The table that a run would make now. In the workspace, it only adds to the cache of pixels."""
    with _scratch() as scratch:
        images = scratch / "images"
        if source.is_absent(params.data, workspace) and workspace.index.is_file():
            index = Index.read(workspace.index)
            for top in {entry.path.partition("/")[0] for entry in index.files}:
                (images / top).symlink_to(workspace.images / top)
        else:
            index = source.snapshot_of(workspace).preview(source.scan(params.data, workspace), images)
        if notice := rereading.notice(last_trained_on(workspace), index):
            index = replace(index, warnings=[notice, *index.warnings])
        index = replace(
            index, reviewed=bring_in(workspace, params.data, index.group_pattern, images, scratch / "reviewed.json")
        )
        pixels = workspace.cache("pixels") if storage.can_write_in(workspace.cache("pixels")) else scratch / "pixels"
        yield _table(index, images, pixels, known_splits(workspace), params)


@contextmanager
def elsewhere(listing: Listing, params: Params, workspace: Workspace | None) -> Iterator[Table]:
    """For images that are not a workspace's source. What has been decided in `workspace` about any of them holds."""
    with _scratch() as scratch:
        index = snapshot.look_at(listing, scratch / "images")
        reviewed, present = _reviewed(workspace, params.data), {entry.digest for entry in index.files}
        reviewed = replace(reviewed, decisions=[d for d in reviewed.decisions if d.digest in present])
        yield _table(replace(index, reviewed=reviewed), scratch / "images", scratch / "pixels", {}, params)


def bring_in(workspace: Workspace, data: DataParams, group_pattern: str | None, images: Path, memory: Path) -> Reviewed:
    """What the workspace adds to its source.

    The picked images are copied into `images`, and `memory` is a cache of the copies that were found whole.
    """
    reviewed, origins = _reviewed(workspace, data), copy_folders(workspace)
    wanted = {d.file_name: (d, d.label) for d in reviewed.decisions if d.picked and d.label is not None}
    for copy in (images / REVIEWED).glob("*"):
        if copy.name not in wanted:
            copy.unlink()
    checked, stamps, files, lost = storage.recall(memory, dict[str, str], {}), {}, [], []
    for name, (decision, label) in wanted.items():
        copy = images / REVIEWED / name
        is_known = copy.is_file() and checked.get(name) == storage.stamp_of(copy.stat())
        if is_known or _place(copy, decision.digest, [folder / name for folder in origins]):
            stamps[name] = storage.stamp_of(copy.stat())
            path = decision.name.removeprefix(f"{printable(str(workspace.resolve(data.path)))}/")
            group = match_in(path, pattern) if (pattern := data.group_pattern or group_pattern) else None
            files.append(Example(f"{REVIEWED}/{name}", decision.digest, label, None, group))
        else:
            copy.unlink(missing_ok=True)
            lost.append(Skipped(f"{REVIEWED}/{name}", _LOST))
    if stamps:
        storage.save(memory, stamps)
    return replace(reviewed, files=files, lost=lost)


def known_splits(workspace: Workspace) -> dict[str, str]:
    """An experiment's copy may come with no ledger, and `dvc exp apply` or a checkout brings back an older one."""
    if workspace.root != workspace.home:
        return ledger.read(Workspace.at(workspace.home).ledger) | ledger.read(workspace.ledger)
    return ledger.read(workspace.accepted_ledger) | ledger.read(workspace.ledger) if workspace.ledger.is_file() else {}


def last_index(workspace: Workspace) -> Index | None:
    """An experiment's copy may come with no index. A damaged one is made again, and may have had the only decisions."""
    home = Workspace.at(workspace.home)
    index = Index.recall(workspace.index) or Index.recall(home.index)
    return Index.recall(home.accepted) if index is None and home.index.exists() else index


def last_trained_on(workspace: Workspace) -> Index | None:
    """A clone, or a workspace that only `dvc repro` has run in, knows of no index but the snapshot's."""
    return Index.recall(workspace.accepted) or Index.recall(workspace.index)


def begin_snapshot(workspace: Workspace) -> None:
    """For a workspace that has had no run, so that its images can be labelled first."""
    if not workspace.index.is_file() and not workspace.dvc_lock.is_file():
        with writing(workspace):
            data = params_file.load_part(workspace.params, "data.").data
            source.snapshot_of(workspace).update(source.scan(data, workspace), Reviewed())
    require_snapshot(workspace)


def require_snapshot(workspace: Workspace) -> None:
    if not workspace.index.is_file():
        raise InputError(f"{workspace.root} has no snapshot yet. Use `sightmill run` first, or in a clone `dvc pull`.")


def copy_folders(workspace: Workspace) -> list[Path]:
    """Where a picked image's copy may be, the most lasting place first."""
    return [source.journal_of(workspace).images, Workspace.at(workspace.home).images / REVIEWED]


def with_settings(reviewed: Reviewed, data: DataParams) -> Reviewed:
    return replace(reviewed, excluded=sorted(excluded_labels(data)), renames=data.renames, order=data.label_order or [])


def _reviewed(workspace: Workspace | None, data: DataParams) -> Reviewed:
    """The decisions and picks of the journal, and those that came with the snapshot, which are all that a clone has."""
    if workspace is None:
        return with_settings(Reviewed(), data)
    journal, index = source.journal_of(workspace), last_index(workspace)
    inherited = index.reviewed if index else Reviewed()
    decisions = [decision for _, decision in sorted(journal.standing(inherited.decisions).items())]
    return with_settings(Reviewed(decisions, picks=sorted(journal.picks().ever.union(inherited.picks))), data)


def _place(copy: Path, digest: str, others: Sequence[Path]) -> bool:
    whole = next((file for file in (copy, *others) if file.is_file() and storage.file_digest(file) == digest), None)
    if whole and whole != copy:
        with storage.replacing(copy) as partial:
            shutil.copyfile(whole, partial)
    return whole is not None


def _table(index: Index, images: Path, cache: Path, splits: Mapping[str, str], params: Params) -> Table:
    # Imported late: `ingest` and the review page have no use for SciPy.
    from sightmill.data.examples import assemble

    pixels = PixelCache(cache, params.image, cluster=params.runtime.cluster)
    return assemble(index, images, pixels, splits, params.split, params.data.max_skipped)


@contextmanager
def _scratch() -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="sightmill-") as folder:
        Path(folder, "images").mkdir()
        yield Path(folder)
