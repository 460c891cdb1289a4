"""Say now and then that a workspace has no recent backup."""

import time

from sightmill.workspace import git
from sightmill.workspace.backup import branch
from sightmill.workspace.layout import Workspace

_WEEK = 7 * 86_400


def put_off(workspace: Workspace) -> None:
    workspace.reminded.touch()


def due(workspace: Workspace, option: str) -> str | None:
    """Once a week at most, and not within a week of a push. `option` names the workspace in a command."""
    if workspace.reminded.exists() and time.time() - workspace.reminded.stat().st_mtime < _WEEK:
        return None
    put_off(workspace)
    if git.head(workspace.root) and git.target(workspace.root, branch.MERGED):
        return f"the last one is over a week old; to make one, run `sightmill push{option}`"
    return (
        "nothing is backed up, so these models and labels are on this disk alone; add a remote with "
        f"`dvc remote add --default NAME URL` in the workspace, and run `sightmill push{option}`"
    )
