"""Find the model that `--model` names: the champion, a version, or an exported folder."""

import re
from dataclasses import dataclass
from pathlib import Path

from sightmill.artifacts import Exported
from sightmill.core import InputError
from sightmill.core.workspace import Workspace
from sightmill.stages.store import trained_store


@dataclass(frozen=True)
class Located:
    name: str
    version: int
    folder: Path


def is_version(model: str) -> bool:
    return bool(re.fullmatch(r"champion|v?\d+", model, re.IGNORECASE))


def workspace_of(folder: Path, model: str) -> Workspace | None:
    """An exported folder needs none."""
    if is_version(model) and (folder / Exported.FILE).is_file():
        raise InputError(f"{folder} is an exported model, and not a workspace. Name it with --model.")
    return Workspace.open(folder) if is_version(model) else None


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
