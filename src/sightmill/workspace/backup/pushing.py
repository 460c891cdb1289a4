"""Send all of a workspace to its DVC remote and to git's."""

import getpass
import platform
import tempfile
import time
from dataclasses import replace
from pathlib import Path

from sightmill.artifacts import BackedUp, Backup
from sightmill.core import Failure, InputError, progress, secrets, storage
from sightmill.core.errors import some
from sightmill.workspace import dvc, dvc_internals, git
from sightmill.workspace.backup import branch, files, merging, originals, reminder
from sightmill.workspace.dvc_remote import DvcRemote
from sightmill.workspace.layout import TRACKED_FILES, Workspace
from sightmill.workspace.versions.tags import Tags

_TRIES = 8
# dvc.lock has their hashes too, though dvc.yaml keeps them out of the cache.
_UNCACHED = (
    "outputs/records",
    "outputs/test_records",
    "reports/data.html",
    "reports/report.html",
    "reports/verdict.json",
)


def push(workspace: Workspace, name: str) -> str | None:
    """The caller holds the workspace's lock. Returns what to give `sightmill clone`, if git has no remote."""
    root = workspace.root
    git.start(root, TRACKED_FILES)
    dvc_internals.repair(workspace)
    with DvcRemote.opened(root) as remote:
        progress.heading(f"Pushing to {remote.address}")
        used = workspace.cache("pushed") / f"{storage.digest(remote.address)}.json"
        remote.require_mounted(was_used=used.is_file())
        remote.push_outputs()
        for _ in range(_TRIES):
            try:
                lacking = _attempt(workspace, remote, name)
                break
            except branch.Overtaken:
                continue
        else:
            raise Failure("Other clones kept pushing at the same time. Push again.")
        storage.save(used, True)
        bundle = None if git.remote(root) else _send_bundle(root, remote)
    if lacking:
        raise InputError(
            f"The remote lacks files of {some(lacking)}, and DVC's cache has lost them too. All else was pushed. "
            "Push from another clone that has them, or restore .dvc/cache. If none has, delete those versions' tags, "
            "here and in git's remote."
        )
    reminder.put_off(workspace)
    return bundle


def _attempt(workspace: Workspace, remote: DvcRemote, name: str) -> list[str]:
    """Files go before whatever names them. Returns the tags whose images the remote still lacks."""
    root = workspace.root
    if has_moved := git.remote(root) and git.target(root, branch.BRANCH):
        merging.take_in(workspace, branch.Remote(root, branch.ITSELF), remote, name)
    merging.take_in(workspace, theirs := branch.Remote(root), remote, name)
    lacking, tip = _send_versions(workspace, remote, name), git.target(root, branch.MERGED)
    last = branch.read(root, tip)
    with tempfile.TemporaryDirectory(dir=root / ".sightmill", prefix=".partial-") as folder:
        scratch = Path(folder)
        shared, own = files.shared(workspace, scratch), files.own(workspace, scratch)
        listing = BackedUp(files.hashes(shared, workspace.cache("backup.json")), files.hashes(own))
        config = (root / ".dvc/config").read_text("utf-8", "replace") if (root / ".dvc/config").is_file() else ""
        head, numbers = str(git.head(root)), last.numbers if last else {}
        backup = Backup(
            "", git.branch(root) or "main", head, secrets.without_credentials(config), remote.settings, numbers
        )
        sent = {listing.shared[path]: file for path, file in shared.items()}
        mark = storage.digest(listing.own, head)
        # A clone that has only labelled must not put its older params and snapshot in place of a colleague's.
        earlier = (
            merging.listing_of(last, remote, scratch) if mark == storage.recall(workspace.pushed, str, "") else None
        )
        if last and earlier and remote.has_all(earlier.own.values()):
            listing, backup = replace(listing, own=earlier.own), replace(backup, branch=last.branch, head=last.head)
        else:
            sent |= {listing.own[path]: file for path, file in own.items()}
        listing.write(scratch / "listing")
        backup = replace(backup, listing=dvc.md5(scratch / "listing"))
        remote.send(sent | {backup.listing: scratch / "listing"})
        if backup != last or not tip:
            tip = branch.commit(
                root, backup, [tip, head], f"Back up {getpass.getuser()}'s workspace, {time.strftime('%F %R')}"
            )
        theirs.push(tip, with_tags=True)
        if has_moved:
            branch.run(root, "update-ref", "-d", branch.BRANCH, has_moved)
        git.point(root, branch.MERGED, tip)
        kept = {md5: sent[md5] for md5 in merging.database_in(listing)}
        merging.remember(workspace, kept | {backup.listing: scratch / "listing"})
    storage.save(workspace.pushed, mark)
    return lacking


def _send_versions(workspace: Workspace, remote: DvcRemote, name: str) -> list[str]:
    """The images of every version, and the champion's outputs.

    `dvc push --all-tags` uses the remote that each tag has, and passes over a tag with none. Any push passes over
    a file that the cache has lost, and over a folder's files if the remote has their list.
    """
    champion = marked.tag if (marked := Tags(workspace.root, name).champion()) else None

    def is_output(tag: str, path: str) -> bool:
        return tag == champion and path.startswith(("outputs/", "reports/")) and path not in _UNCACHED

    # Its model is in MLflow's store as well, so it is no loss if these have gone from the cache.
    remote.send_versioned(set().union(*originals.by_tag(workspace, is_output).values()))
    needed = originals.by_tag(workspace)
    incomplete = remote.send_versioned(set().union(*needed.values()))
    return [tag for tag, hashes in needed.items() if hashes & incomplete]


def _send_bundle(root: Path, remote: DvcRemote) -> str:
    """Named for this copy of the workspace, since nothing merges two of them."""
    with tempfile.TemporaryDirectory(dir=root / ".sightmill", prefix=".partial-") as folder:
        branch.bundle(root, file := Path(folder, "bundle"))
        return remote.send_named(file, f"git-{storage.digest(platform.node(), str(root))[:8]}.bundle")
