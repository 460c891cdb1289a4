"""Take in what other clones have pushed: their decisions, their versions, and their choice of champion."""

import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from sightmill.artifacts import BackedUp, Backup, Picks
from sightmill.core import InputError, progress, storage
from sightmill.decisions.journal import Journal
from sightmill.registry import location, merging
from sightmill.workspace import dvc, git, source
from sightmill.workspace.backup import branch, files
from sightmill.workspace.dvc_remote import FETCHED, DvcRemote, Missing
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions.models import open_store
from sightmill.workspace.versions.tags import Tags


def pull(workspace: Workspace, name: str) -> None:
    """For a workspace that is shared. The caller holds its lock."""
    theirs = branch.Remote(workspace.root)
    if theirs.backup and not _is_merged(workspace.root, theirs.backup):
        with DvcRemote.opened(workspace.root) as remote:
            take_in(workspace, theirs, remote, name)


def take_in(workspace: Workspace, theirs: branch.Remote, remote: DvcRemote, name: str) -> None:
    """It is safe to repeat. The record of what has been merged is written last."""
    root, own = workspace.root, git.target(workspace.root, branch.MERGED)
    if not theirs.backup or _is_merged(root, theirs.backup):
        theirs.fetch_tags()
        return
    common = git.common_ancestor(root, theirs.backup, own) if own else None
    new, old = branch.read(root, theirs.backup), branch.read(root, common)
    assert new
    with tempfile.TemporaryDirectory(dir=root / ".sightmill", prefix=".partial-") as folder:
        if not old or old.listing != new.listing:
            if workspace.merged.is_dir():
                shutil.copytree(workspace.merged, Path(folder, FETCHED))
            if not (listing := listing_of(new, remote, scratch := Path(folder))):
                raise InputError(_lacking(new, remote))
            before = listing_of(old, remote, scratch) or BackedUp()
            merge(workspace, remote, listing.shared, before.shared, scratch)
            remember(workspace, remote.fetch([new.listing, *database_in(listing)], scratch))
    theirs.fetch_tags()
    mark_champion(workspace, name)
    is_behind = common == own
    git.point(
        root, branch.MERGED, theirs.backup if is_behind else branch.commit(root, new, [theirs.backup, own], "Merge")
    )


def _lacking(backup: Backup, remote: DvcRemote) -> str:
    if (url := backup.remote.get("url")) != remote.address:
        return f"The last push went to {url}, and not to {remote.address}. Every clone must use the same DVC remote."
    return (
        f"The DVC remote {url} has lost what another clone last pushed. Push from that one first. If it is gone for "
        f"good, use `git push origin --delete {branch.NAME}`, and push again."
    )


def database_in(listing: BackedUp) -> list[str]:
    return [md5 for path, md5 in listing.shared.items() if path == files.DATABASE]


def remember(workspace: Workspace, kept: Mapping[str, Path]) -> None:
    """By their hash. The next merge starts from these, even if the remote has lost them by then."""
    for md5, file in kept.items():
        with storage.replacing(dvc.object_in(workspace.merged, md5)) as partial:
            shutil.copyfile(file, partial)
    for file in workspace.merged.glob("*/*"):
        if file.parent.name + file.name not in kept:
            file.unlink()


def listing_of(backup: Backup | None, remote: DvcRemote, scratch: Path) -> BackedUp | None:
    try:
        return BackedUp.read(remote.fetch([backup.listing], scratch)[backup.listing]) if backup else None
    except Missing:
        return None


def merge(
    workspace: Workspace, remote: DvcRemote, new: Mapping[str, str], old: Mapping[str, str], scratch: Path
) -> None:
    """`new` and `old` are the shared files as they are in the remote, and as they were when last merged."""
    root = workspace.root
    changed = {path: md5 for path, md5 in new.items() if old.get(path) != md5}
    _download(root, remote, {path: md5 for path, md5 in changed.items() if path not in files.MERGED}, scratch)
    merged = remote.fetch([changed[path] for path in files.MERGED if path in changed], scratch)
    journal = source.journal_of(workspace)
    if files.JOURNAL in changed:
        other = Journal(scratch / "labels", scratch / "picks")
        files.put(merged[changed[files.JOURNAL]], other.file)
        if count := journal.merge(other.read()):
            progress.heading(f"Took in {count:,} decision{'s' * (count > 1)} from the backup")
    if files.PICKS in changed:
        journal.merge_picks(Picks.read(merged[changed[files.PICKS]]))
    if files.DATABASE in changed:
        earlier = remote.fetch([old[files.DATABASE]], scratch)[old[files.DATABASE]] if files.DATABASE in old else None

        def restore(folder: Path) -> bool:
            prefix = f"{folder.relative_to(root)}/"
            _download(root, remote, {path: md5 for path, md5 in new.items() if path.startswith(prefix)}, scratch)
            return folder.is_dir()

        merging.merge(workspace.store, merged[changed[files.DATABASE]], earlier, scratch, restore)


def mark_champion(workspace: Workspace, name: str) -> None:
    if location.store_exists(workspace.store) and (champion := open_store(workspace).champion()):
        Tags(workspace.root, name).mark_champion(champion)


def _download(root: Path, remote: DvcRemote, wanted: Mapping[str, str], scratch: Path) -> None:
    places = {files.place(root, path): md5 for path, md5 in wanted.items()}
    places = {place: md5 for place, md5 in places.items() if not place.is_file() or dvc.md5(place) != md5}
    fetched = remote.fetch(places.values(), scratch)
    for place, md5 in places.items():
        files.put(fetched[md5], place)


def _is_merged(root: Path, commit: str) -> bool:
    return bool(own := git.target(root, branch.MERGED)) and git.common_ancestor(root, commit, str(own)) == commit
