"""How long each stage took since the last registration. It is no output, since it differs every time."""

from sightmill.core import storage
from sightmill.core.workspace import Workspace


def read(workspace: Workspace) -> dict[str, float]:
    return storage.load(workspace.times, dict[str, float]) if workspace.times.is_file() else {}


def add(workspace: Workspace, stage: str, seconds: float) -> None:
    storage.save(workspace.times, read(workspace) | {stage: round(seconds, 1)})
