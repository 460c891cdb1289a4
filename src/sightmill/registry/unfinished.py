"""MLflow runs that are under way. One whose process was killed cannot say so, and is marked by the next to look."""

import logging
import os
from pathlib import Path

from sightmill.core import locks, storage
from sightmill.core.workspace import Workspace
from sightmill.registry.location import server_uri


def begin(workspace: Workspace, run_id: str) -> None:
    # Relative, so that a copy of the workspace does not take the original's run for its own.
    storage.write_bytes(_folder(workspace) / run_id, os.fsencode(os.path.relpath(workspace.root, workspace.home)))


def end(workspace: Workspace, run_id: str) -> None:
    (_folder(workspace) / run_id).unlink(missing_ok=True)


def own(workspace: Workspace) -> list[str]:
    """Begun in this folder, and not in an experiment's copy of it."""
    return [run_id for run_id, root in _roots(workspace).items() if root == workspace.root]


def abandoned(workspace: Workspace) -> list[str]:
    return [run_id for run_id, root in _roots(workspace).items() if not locks.is_held(Workspace.at(root).lock)]


def close(workspace: Workspace, run_ids: list[str], status: str) -> None:
    """As well as can be done: this follows a failure, which may be the store's own."""
    for run_id in run_ids:
        try:
            from sightmill.registry.store import Store

            Store.of(workspace).client.set_terminated(run_id, status)
        except Exception:
            logging.exception("Could not mark run %s as %s", run_id, status)
        else:
            end(workspace, run_id)


def _roots(workspace: Workspace) -> dict[str, Path]:
    marks = _folder(workspace).glob("[!.]*")
    return {mark.name: (workspace.home / os.fsdecode(mark.read_bytes())).resolve() for mark in marks}


def _folder(workspace: Workspace) -> Path:
    return workspace.store / "unfinished" / storage.digest(server_uri())
