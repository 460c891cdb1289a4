"""Bring images from a DVC remote, and send versions to it."""

import json
from pathlib import Path

from ruamel.yaml import YAML

from sightmill.core import Failure, InputError, storage
from sightmill.core.errors import some
from sightmill.core.params.schema import DataParams
from sightmill.workspace import dvc, dvc_internals, git
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions.tags import Tags


def tracking_file(workspace: Workspace, data: DataParams) -> Path | None:
    """The .dvc file of the source, or of a folder above it, where the source is itself kept by DVC."""
    source = workspace.resolve(data.path)
    inside = [path for path in (source, *source.parents) if workspace.root in path.parents]
    return next((file for path in inside if (file := path.with_name(f"{path.name}.dvc")).is_file()), None)


def pull(workspace: Workspace, file: Path) -> None:
    dvc_internals.repair(workspace)
    is_import = "deps" in YAML(typ="safe").load(file)
    try:
        dvc.run(workspace.root, "update" if is_import else "pull", str(file.relative_to(workspace.root)))
    except Failure as error:
        if "unsaved files" not in str(error):
            raise
        raise InputError(
            f"{file.with_suffix('')} has changes that {file.name} does not record, and pulling would lose them. "
            "Record them with `dvc add`, or remove them."
        ) from None


def address(workspace: Workspace) -> str | None:
    """Of the default remote."""
    listed = dvc.run(workspace.root, "config", "--list").splitlines()
    settings = dict(line.partition("=")[::2] for line in listed)
    return (name := settings.get("core.remote")) and settings.get(f"remote.{name}.url", name)


def push(workspace: Workspace, remote: str, name: str) -> None:
    """Today's data and outputs, the champion's, and the images of every version. The remote is asked what it has."""
    used = workspace.cache("pushed") / f"{storage.digest(remote)}.json"
    # DVC reads a relative path from the folder of its config file.
    if "://" not in remote:
        _require_mounted(workspace.root / ".dvc" / Path(remote).expanduser(), used.is_file())
    dvc.run(workspace.root, "push")
    champion, tags = Tags(workspace.root, name).champion(), git.version_tags(workspace.root)
    said = dvc.run(workspace.root, "push", champion.tag if champion else "", *tags, program=dvc_internals.__name__)
    storage.save(used, True)
    if lacking := json.loads(said.splitlines()[-1]):
        raise InputError(
            f"The remote lacks files of {some(lacking)}, and DVC's cache has lost them too. Restore .dvc/cache "
            "from a backup. To give those versions up, delete their git tags."
        )


def _require_mounted(folder: Path, was_used: bool) -> None:
    """DVC would make the folder, and fill the disk that it was meant to back up."""
    if not (folder / "files" if was_used else folder.parent).is_dir():
        state = "empty or missing, though it was pushed to before" if was_used else "missing"
        raise InputError(
            f"The DVC remote {folder.resolve()} is {state}. Mount its disk. To start afresh there, run `dvc push` once."
        )
