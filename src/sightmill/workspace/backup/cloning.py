"""Make a whole workspace from git and the DVC remote that it names."""

import shutil
import tempfile
from pathlib import Path
from shlex import quote

from sightmill.artifacts import Backup
from sightmill.core import Failure, InputError, progress, secrets, storage
from sightmill.workspace import dvc, dvc_internals, git, setup
from sightmill.workspace.backup import branch, files, merging, originals, reminder
from sightmill.workspace.dvc_remote import DvcRemote
from sightmill.workspace.layout import Workspace


def clone(address: str, folder: Path) -> Workspace:
    """The folder is no workspace until it is whole. After a failure, the same call goes on from there."""
    root = (workspace := Workspace.at(folder)).root
    setup.require_plain_path(root, is_new=True)
    if not (unfinished := root / ".git/sightmill-cloning").exists():
        _clone_git(address, root, unfinished)
    tip = git.target(root, branch.MERGED)
    backup = branch.read(root, tip)
    assert backup
    try:
        format_file = _restore(workspace, backup)
    except Failure as error:
        raise type(error)(
            f"{error} If the remote needs credentials or is elsewhere now, set that with `dvc remote modify --local "
            f"{dvc_internals.default_remote(root)} KEY VALUE` in {quote(str(root))}. The same command then goes on."
        ) from None
    storage.write_bytes(workspace.format_file, format_file)
    unfinished.unlink()
    with tempfile.TemporaryDirectory(dir=root / ".sightmill", prefix=".partial-") as scratch:
        storage.save(
            workspace.pushed, storage.digest(files.hashes(files.own(workspace, Path(scratch))), git.head(root))
        )
    setup.bring_up_to_date(Workspace.open(root))
    reminder.put_off(workspace)
    return workspace


def _clone_git(address: str, root: Path, unfinished: Path) -> None:
    """Beside the folder first, so that a failure leaves nothing."""
    if root.exists() and (not root.is_dir() or any(root.iterdir())):
        raise InputError(f"{root} is not empty. Give a new folder for the clone.")
    if not storage.can_write_in(root.parent):
        raise InputError(f"Cannot make {root}. Choose a folder that you can write to.")
    root.parent.mkdir(parents=True, exist_ok=True)
    shown = secrets.without_passwords(address)
    with tempfile.TemporaryDirectory(dir=root.parent, prefix=".partial-") as scratch:
        new = Path(scratch, "new")
        try:
            branch.run(
                Path.cwd(), "clone", "--no-checkout", "--no-hardlinks", "--origin", "origin", "--", address, str(new)
            )
        except Failure as error:
            raise InputError(f"Cannot clone {shown}. {error}") from None
        if not (backup := branch.read(new, tip := git.target(new, f"refs/remotes/origin/{branch.NAME}"))):
            raise InputError(f"{shown} has no backup of a workspace. In the workspace, run `sightmill push` first.")
        git.point(new, f"refs/heads/{backup.branch}", backup.head)
        branch.run(new, "checkout", "--force", backup.branch, "--")
        git.point(new, branch.MERGED, str(tip))
        # A bundle takes no push, so the clone is on its own, as its original was.
        if Path(address).is_file():
            branch.run(new, "remote", "remove", "origin")
        (new / files.FORMAT).unlink(missing_ok=True)
        storage.write_bytes(files.place(new, ".dvc/config"), backup.dvc_config.encode())
        dvc_internals.use_remote(new, backup.remote)
        (new / unfinished.relative_to(root)).touch()
        root.mkdir(exist_ok=True)
        # Git's own folder goes last, since that is how a later call knows the folder.
        for path in sorted(new.iterdir(), key=lambda path: path.name == ".git"):
            shutil.move(path, root / path.name)


def _restore(workspace: Workspace, backup: Backup) -> bytes:
    """Returns the content of the format file."""
    root = workspace.root
    (root / ".sightmill").mkdir(exist_ok=True)
    with (
        DvcRemote.opened(root) as remote,
        tempfile.TemporaryDirectory(dir=root / ".sightmill", prefix=".partial-") as folder,
    ):
        progress.heading(f"Fetching the models and decisions from {remote.address}")
        if not (listing := merging.listing_of(backup, remote, scratch := Path(folder))):
            raise InputError(f"The DVC remote {remote.address} lacks this backup.")
        own = remote.fetch(listing.own.values(), scratch)
        for path in listing.own.keys() - {files.FORMAT}:
            storage.write_bytes(files.place(root, path), own[listing.own[path]].read_bytes())
        merging.merge(workspace, remote, listing.shared, {}, scratch)
        merging.remember(workspace, remote.fetch([backup.listing, *merging.database_in(listing)], scratch))
        progress.heading("Fetching the images of every version")
        tagged, today = originals.by_tag(workspace), dvc.current(workspace.dvc_lock)
        incomplete = remote.fetch_versioned(set(today.values()).union(*tagged.values()))
        if incomplete & {today.get(path) for path in originals.PATHS}:
            raise InputError(f"The DVC remote {remote.address} lacks some of the latest images.")
        for tag in (tag for tag, hashes in tagged.items() if hashes & incomplete):
            progress.heading(f"Warning: the DVC remote lacks images of {tag}.")
        remote.check_out()
        format_file = own[listing.own[files.FORMAT]].read_bytes()
    dvc_internals.protect_originals(workspace)
    return format_file
