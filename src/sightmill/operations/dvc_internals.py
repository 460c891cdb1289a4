"""DVC rewrites two of its files in place, so a full disk or a kill can leave one half written."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from dvc.exceptions import DvcException
from dvc.schema import COMPILED_LOCKFILE_SCHEMA
from dvc.utils import strictyaml

from sightmill.core import storage
from sightmill.core.workspace import Workspace


@contextmanager
def lockfile_backup(workspace: Workspace) -> Iterator[None]:
    """Keep a copy of dvc.lock until DVC has finished well."""
    storage.write_bytes(_copy(workspace), workspace.dvc_lock.read_bytes() if workspace.dvc_lock.is_file() else b"")
    yield
    _copy(workspace).unlink()


def repair(workspace: Workspace) -> None:
    """The caller holds the workspace's lock. A dvc.lock that was spoiled in another way is left for the user."""
    claims = workspace.root / ".dvc/tmp/rwlock"
    try:
        json.loads(claims.read_bytes())
    except (ValueError, FileNotFoundError):
        claims.unlink(missing_ok=True)
    if _copy(workspace).is_file() and workspace.dvc_lock.is_file():
        try:
            strictyaml.load(str(workspace.dvc_lock), COMPILED_LOCKFILE_SCHEMA)
        except DvcException:
            if _copy(workspace).stat().st_size:
                _copy(workspace).replace(workspace.dvc_lock)
            else:
                workspace.dvc_lock.unlink()


def _copy(workspace: Workspace) -> Path:
    return workspace.root / ".sightmill/dvc.lock.before"
