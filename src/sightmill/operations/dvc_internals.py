"""All that uses DVC's internals, since no command does it. Tests hold each to the pinned DVC."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dvc.config import Config
from dvc.exceptions import DvcException
from dvc.repo import Repo
from dvc.schema import COMPILED_LOCKFILE_SCHEMA
from dvc.utils import strictyaml

from sightmill.core import storage
from sightmill.core.workspace import Workspace

# What restores a version's images. The rest of an older version can be rebuilt, and may have been pruned.
_ORIGINALS = ("snapshot/images", "snapshot/index.json", "snapshot/ledger.csv")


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
    claims = workspace.root / ".dvc/tmp/rwlock"
    try:
        json.loads(claims.read_bytes())
    except (ValueError, FileNotFoundError):
        claims.unlink(missing_ok=True)
    if workspace.dvc_lock_backup.is_file() and workspace.dvc_lock.is_file():
        try:
            strictyaml.load(str(workspace.dvc_lock), COMPILED_LOCKFILE_SCHEMA)
        except DvcException:
            if workspace.dvc_lock_backup.stat().st_size:
                workspace.dvc_lock_backup.replace(workspace.dvc_lock)
            else:
                workspace.dvc_lock.unlink()


def cache_folders(root: Path) -> tuple[Path, Path]:
    """Where DVC keeps files by their hash, and its record of the stages that it has run."""
    with Repo(str(root)) as repo:
        return Path(repo.cache.local.path), Path(repo.stage_cache.cache_dir)


def _push_originals(tags: list[str]) -> None:
    """To today's remote. `dvc push --all-tags` uses the one that each tag has, and passes over a tag with none."""
    today = Config(".dvc")
    with Repo(config={"core": {"remote": today["core"]["remote"]}, "remote": today["remote"]}) as repo:
        repo.push(list(_ORIGINALS), revs=tags, workspace=False)


if __name__ == "__main__":
    try:
        _push_originals(sys.argv[2:])
    except DvcException as error:
        sys.exit(f"ERROR: {error}")
