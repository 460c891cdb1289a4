"""All that uses DVC's internals, since no command does it. Tests hold each to the pinned DVC."""

import json
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from dvc.config import Config
from dvc.exceptions import DvcException
from dvc.lock import make_lock
from dvc.repo import Repo
from dvc.schema import COMPILED_LOCKFILE_SCHEMA
from dvc.utils import strictyaml

from sightmill.core import storage
from sightmill.workspace import dvc, git
from sightmill.workspace.layout import Workspace

# What restores a version's images. The rest of an older version can be rebuilt, and may have been pruned.
_ORIGINALS = ("snapshot/images", "snapshot/index.json", "snapshot/ledger.csv")
# dvc.lock has their hashes too, though dvc.yaml keeps them out of the cache.
_UNCACHED = (
    "outputs/records",
    "outputs/test_records",
    "reports/data.html",
    "reports/report.html",
    "reports/verdict.json",
)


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


def _push(champion: str, tags: list[str]) -> list[str]:
    """Send today's remote what it lacks of the tags' images and the champion. Returns the tags that it still lacks.

    `dvc push --all-tags` uses the remote that each tag has, and passes over a tag with none. Any push passes over
    a file that the cache has lost, and over a folder's files if the remote has their list.
    """
    today, locks = Config(".dvc"), git.read_everywhere(Path.cwd(), "dvc.lock")
    with Repo(config={"core": {"remote": today["core"]["remote"]}, "remote": today["remote"]}) as repo:
        if repo.cloud.get_remote().fs.version_aware:
            # Such a remote does not keep files by their hash, so there is nothing to ask it by.
            repo.push(list(_ORIGINALS), revs=tags, workspace=False)
            return []
        local, remote = repo.cache.local, repo.cloud.get_remote_odb()

        def needs(tag: str) -> set[str]:
            outputs = dvc.outputs(locks.get(f"refs/tags/{tag}", b""))
            return _with_files([md5 for path, md5 in outputs.items() if _is_sent(path, tag == champion)], local, remote)

        absent = {md5 for tag in tags for md5 in needs(tag)}
        absent -= _among(absent, remote)
        held = _among(absent, local)
        # Files before the lists that name them, so that a list on the remote still means that its files are there.
        for is_list in (False, True):
            if batch := [md5 for md5 in held if md5.endswith(".dir") == is_list]:
                remote.add(list(map(local.oid_to_path, batch)), local.fs, batch, check_exists=False)
        absent -= _among(held, remote)
        return [tag for tag in tags if absent and absent & needs(tag)]


def _among(hashes: set[str], cache_or_remote: Any) -> set[str]:
    return set(cache_or_remote.oids_exist(hashes)) if hashes else set()


def _is_sent(path: str, of_champion: bool) -> bool:
    return path in _ORIGINALS or (of_champion and path.startswith(("outputs/", "reports/")) and path not in _UNCACHED)


def _with_files(hashes: list[str], *places: Any) -> set[str]:
    """A folder's hash names a list of its files."""
    found = set(hashes)
    for md5 in (md5 for md5 in hashes if md5.endswith(".dir")):
        if place := next((place for place in places if place.exists(md5)), None):
            found.update(entry["md5"] for entry in json.loads(place.fs.cat_file(place.oid_to_path(md5))))
    return found


if __name__ == "__main__":
    try:
        print(json.dumps(_push(sys.argv[2], sys.argv[3:])))
    except (DvcException, OSError) as error:
        sys.exit(f"ERROR: {error}")
