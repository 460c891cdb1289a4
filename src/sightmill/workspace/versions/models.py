"""A workspace's MLflow store: the model that `--model` names, and its champion. MLflow is slow to import."""

import atexit
import re
import shutil
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from sightmill.artifacts import Exported, Verdict
from sightmill.core import InputError, storage
from sightmill.core.params import file as params_file
from sightmill.registry import location
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions.tags import Tags

if TYPE_CHECKING:
    from mlflow.entities.model_registry import ModelVersion

    from sightmill.registry.store import Store


def open_store(workspace: Workspace) -> "Store":
    from sightmill.registry.store import Store

    require_not_lost(workspace)
    # Only the name is read, so that a mistake elsewhere in params.yaml does not stop predictions.
    name = params_file.load_part(workspace.params, "registry.name").registry.name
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


def export_of(workspace: Workspace, which: str | int) -> Path:
    return trained_store(workspace).export_of(which)


def trained_store(workspace: Workspace) -> "Store":
    """For a reader, who must not make one."""
    require_not_lost(workspace)
    if not location.store_exists(workspace.store):
        raise InputError(f"{workspace.home} has no model yet. Train one with `sightmill run`.")
    return open_store(workspace)


@dataclass(frozen=True)
class Located:
    name: str
    version: int
    folder: Path


def workspace_of(folder: Path, model: str) -> Workspace | None:
    """An exported folder needs none."""
    if not re.fullmatch(r"champion|v?\d+", model, re.IGNORECASE):
        return None
    if (folder / Exported.FILE).is_file():
        raise InputError(f"{folder} is an exported model, and not a workspace. Name it with --model.")
    return Workspace.open(folder)


def locate(workspace: Workspace | None, model: str) -> Located:
    if workspace:
        store = trained_store(workspace)
        number = int(store.find(model).version)
        return Located(store.name, number, store.export_of(number))
    if not ((folder := Path(model).expanduser()) / Exported.FILE).is_file():
        raise InputError(
            f"There is no version {model}, and no folder of that name that `sightmill export` wrote. "
            "Give champion, a number from `sightmill models`, or such a folder."
        )
    exported = Exported.read(folder)
    return Located(exported.name, exported.version, folder.resolve())


def promote(workspace: Workspace, store: "Store", which: str) -> tuple["ModelVersion", int | None]:
    """Returns the version, and the champion before."""
    from sightmill.registry import champions

    tags = Tags(workspace.root, store.name)
    # So that a repository that cannot be read stops this before anything has changed.
    tags.champion()
    with store.lock:
        version, before = champions.promote(store, which)
        tags.mark_champion(int(version.version))
    return version, before
