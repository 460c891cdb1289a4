"""With `dvc_remote.py`, all that uses DVC's internals, since no command does it. Tests hold each to the pinned DVC."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from dvc.config import Config
from dvc.exceptions import DvcException
from dvc.lock import make_lock
from dvc.repo import Repo
from dvc.schema import COMPILED_LOCKFILE_SCHEMA
from dvc.utils import strictyaml

from sightmill.core import secrets, storage
from sightmill.workspace.backup import originals
from sightmill.workspace.layout import Workspace


@contextmanager
def lockfile_backup(workspace: Workspace) -> Iterator[None]:
    """DVC rewrites dvc.lock in place, so a full disk or a kill can leave half of it. Keep a copy until DVC is done."""
    storage.write_bytes(
        workspace.dvc_lock_backup, workspace.dvc_lock.read_bytes() if workspace.dvc_lock.is_file() else b""
    )
    yield
    workspace.dvc_lock_backup.unlink()


def repair(workspace: Workspace) -> None:
    """The caller holds the workspace's lock. A dvc.lock that was spoiled in another way is left for the user."""
    protect_originals(workspace)
    claims = workspace.root / ".dvc/tmp/rwlock"
    if _is_cut_short(claims):
        # A `dvc repro` beside this run may only be in the middle of rewriting it, which it does under this lock.
        with make_lock(f"{claims}.lock", wait=True):
            if _is_cut_short(claims):
                claims.unlink()
    if workspace.dvc_lock_backup.is_file() and workspace.dvc_lock.is_file():
        try:
            strictyaml.load(str(workspace.dvc_lock), COMPILED_LOCKFILE_SCHEMA)
        except DvcException:
            if workspace.dvc_lock_backup.stat().st_size:
                workspace.dvc_lock_backup.replace(workspace.dvc_lock)
            else:
                workspace.dvc_lock.unlink()


def protect_originals(workspace: Workspace) -> None:
    """Also puts back those that `dvc gc` has deleted."""
    # A config that DVC refuses is reported by its next command.
    with suppress(DvcException):
        cache = Config(str(workspace.root / ".dvc"))["cache"].get("dir") or workspace.root / ".dvc/cache"
        originals.protect(workspace, Path(cache, "files/md5"))


def _is_cut_short(path: Path) -> bool:
    try:
        json.loads(path.read_bytes())
    except (ValueError, FileNotFoundError) as error:
        return isinstance(error, ValueError)
    return False


def cache_folders(root: Path) -> tuple[Path, Path]:
    """Where DVC keeps files by their hash, and its record of the stages that it has run."""
    with Repo(str(root)) as repo:
        return Path(repo.cache.local.path), Path(repo.stage_cache.cache_dir)


def default_remote(root: Path) -> str | None:
    return Config(str(root / ".dvc"))["core"].get("remote")


def use_remote(root: Path, settings: Mapping[str, str]) -> None:
    """Make the default remote this one, in the config that git ignores, unless it is."""
    config = Config(str(root / ".dvc"))
    name = config["core"].get("remote") or "store"
    if config["core"].get("remote") and secrets.public_settings(config["remote"].get(name, {})) == settings:
        return
    with config.edit("local") as local:
        local["core"]["remote"], local["remote"][name] = name, dict(settings)
