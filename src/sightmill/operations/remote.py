"""Bring images from a DVC remote, and send versions to it."""

from pathlib import Path

from ruamel.yaml import YAML

from sightmill.core import Failure, InputError, git, storage
from sightmill.core.params.schema import DataParams
from sightmill.core.workspace import Workspace
from sightmill.operations import dvc, dvc_internals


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


def push(workspace: Workspace, remote: str) -> None:
    """Today's data and outputs, and the images of any other version that has not been sent."""
    memory = workspace.cache("pushed") / f"{storage.digest(remote)}.json"
    sent, tags = storage.recall(memory, list[str], []), git.version_tags(workspace.root)
    dvc.run(workspace.root, "push")
    if unsent := sorted(set(tags) - set(sent)):
        dvc.run(workspace.root, "push", *unsent, program=dvc_internals.__name__)
    storage.save(memory, tags)
