"""Bring the source from a DVC remote, where DVC keeps it."""

from pathlib import Path

from ruamel.yaml import YAML

from sightmill.core import Failure, InputError
from sightmill.core.params.schema import DataParams
from sightmill.workspace import dvc, dvc_internals
from sightmill.workspace.layout import Workspace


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
