"""Open a workspace's MLflow store. MLflow is slow to import, so that waits until a store is opened."""

import atexit
import shutil
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from sightmill.artifacts import Verdict
from sightmill.core import InputError, storage
from sightmill.core.params import file as params_file
from sightmill.core.workspace import Workspace
from sightmill.registry import location, mlflow_internals

if TYPE_CHECKING:
    from sightmill.registry.store import Store


def open_store(workspace: Workspace) -> "Store":
    from sightmill.registry.store import Store

    require_not_lost(workspace)
    # Only the name is read, so that a mistake elsewhere in params.yaml does not stop predictions.
    name = params_file.check_part(params_file.read(workspace.params), "registry.name").registry.name
    return Store(workspace.store, name, _downloads(workspace))


def _downloads(workspace: Workspace) -> Path:
    """For a read-only workspace, a server's models are kept only until the command ends."""
    cache = workspace.cache("models")
    if not location.server_uri() or storage.can_write_in(cache):
        return cache
    folder = tempfile.mkdtemp(prefix="sightmill-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


def require_not_lost(workspace: Workspace) -> None:
    """A new store would silently forget the champion, and every version."""
    if location.store_exists(workspace.store):
        return
    last = Workspace.at(workspace.home).verdict
    if (verdict := Verdict.recall(last)) and verdict.version is not None:
        raise InputError(
            f"{location.database(workspace.store)} is missing, though version {verdict.version} was made here. "
            "Restore the mlflow folder from a backup, or set MLFLOW_TRACKING_URI if your versions are on a server. "
            f"To go on with no champion and no history, delete {last}."
        )


def champion_of(workspace: Workspace, name: str) -> int | None:
    """Only a server has to be asked through MLflow."""
    if location.server_uri():
        return open_store(workspace).champion()
    return mlflow_internals.aliased(location.database(workspace.store), name, location.CHAMPION)


def export_of(workspace: Workspace, which: str | int) -> Path:
    return trained_store(workspace).export_of(which)


def trained_store(workspace: Workspace) -> "Store":
    """For a reader, who must not make one."""
    require_not_lost(workspace)
    if not location.store_exists(workspace.store):
        raise InputError(f"{workspace.home} has no model yet. Train one with `sightmill run`.")
    return open_store(workspace)
