"""MLflow runs that are under way. One whose process was killed cannot say so, and is marked by the next to look."""

from __future__ import annotations

import logging
import os
from pathlib import Path
from typing import TYPE_CHECKING

from sightmill.core import locks, storage
from sightmill.core.params.schema import Params
from sightmill.registry.location import server_uri
from sightmill.workspace import git
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions.models import open_store

if TYPE_CHECKING:
    from mlflow.entities import Run

    from sightmill.registry.store import Store


def begin(workspace: Workspace, params: Params, fingerprint: str, store: Store) -> Run:
    """Until `end`, the run counts as under way. One that has finished stays the record of its training."""
    from sightmill.registry import runs

    with store.lock:
        run = runs.find_or_start(store, params.flat(), fingerprint, git.head(workspace.home))
        close(workspace, sorted({*own(workspace), *abandoned(workspace)} - {run.info.run_id}), "KILLED")
        if run.info.status != "FINISHED":
            # Relative, so that a copy of the workspace does not take the original's run for its own.
            root = os.fsencode(os.path.relpath(workspace.root, workspace.home))
            storage.write_bytes(_folder(workspace) / run.info.run_id, root)
            store.client.update_run(run.info.run_id, status="RUNNING")
    return run


def end(workspace: Workspace, run_id: str) -> None:
    (_folder(workspace) / run_id).unlink(missing_ok=True)


def own(workspace: Workspace) -> list[str]:
    """Begun in this folder, and not in an experiment's copy of it."""
    return [run_id for run_id, root in _roots(workspace).items() if root == workspace.root]


def abandoned(workspace: Workspace) -> list[str]:
    """Someone who may only read the workspace can neither try its lock nor mark a run."""
    if not os.access(_folder(workspace), os.W_OK):
        return []
    return [run_id for run_id, root in _roots(workspace).items() if not locks.is_held(Workspace.at(root).lock)]


def close(workspace: Workspace, run_ids: list[str], status: str) -> None:
    """As well as can be done: this follows a failure, which may be the store's own."""
    for run_id in run_ids:
        try:
            open_store(workspace).client.set_terminated(run_id, status)
        except Exception:
            logging.exception("Could not mark run %s as %s", run_id, status)
        else:
            end(workspace, run_id)


def _roots(workspace: Workspace) -> dict[str, Path]:
    marks = _folder(workspace).glob("[!.]*")
    return {mark.name: (workspace.home / os.fsdecode(mark.read_bytes())).resolve() for mark in marks}


def _folder(workspace: Workspace) -> Path:
    return workspace.store / "unfinished" / storage.digest(server_uri())
