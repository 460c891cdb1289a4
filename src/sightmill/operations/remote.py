"""Bring images from a DVC remote, and send versions to it."""

import subprocess
import sys
from pathlib import Path

from dvc.config import Config
from dvc.exceptions import DvcException
from dvc.repo import Repo
from ruamel.yaml import YAML

from sightmill.core import git, processes, storage
from sightmill.core.errors import Failure, InputError
from sightmill.core.params.schema import DataParams
from sightmill.core.workspace import Workspace
from sightmill.operations import dvc_internals

# What restores a version's images. The rest of an older version can be rebuilt, and may have been pruned.
_ORIGINALS = ("snapshot/images", "snapshot/index.json", "snapshot/ledger.csv")


def tracking_file(workspace: Workspace, data: DataParams) -> Path | None:
    """The .dvc file of the source, or of a folder above it, where the source is itself kept by DVC."""
    source = workspace.resolve(data.path)
    inside = [path for path in (source, *source.parents) if workspace.root in path.parents]
    return next((file for path in inside if (file := path.with_name(f"{path.name}.dvc")).is_file()), None)


def pull(workspace: Workspace, file: Path) -> None:
    dvc_internals.repair(workspace)
    is_import = "deps" in YAML(typ="safe").load(file)
    try:
        _dvc(workspace, "update" if is_import else "pull", str(file.relative_to(workspace.root)))
    except Failure as error:
        if "unsaved files" not in str(error):
            raise
        raise InputError(
            f"{file.with_suffix('')} has changes that {file.name} does not record, and pulling would lose them. "
            "Record them with `dvc add`, or remove them."
        ) from None


def address(workspace: Workspace) -> str | None:
    """Of the default remote."""
    config = Config(str(workspace.root / ".dvc"))
    name = config["core"].get("remote")
    return config["remote"].get(name, {}).get("url", name) if name else None


def push(workspace: Workspace, remote: str) -> None:
    """Today's data and outputs, and the images of any other version that has not been sent."""
    memory = workspace.cache("pushed") / f"{storage.digest(remote)}.json"
    sent, tags = storage.load(memory, list[str]) if memory.is_file() else [], git.version_tags(workspace.root)
    _dvc(workspace, "push")
    if unsent := sorted(set(tags) - set(sent)):
        _dvc(workspace, "push", *unsent, program=__name__)
    storage.save(memory, tags)


def _push_originals(tags: list[str]) -> None:
    """To today's remote. `dvc push --all-tags` uses the one that each tag has, and passes over a tag with none."""
    today = Config(".dvc")
    with Repo(config={"core": {"remote": today["core"]["remote"]}, "remote": today["remote"]}) as repo:
        repo.push(list(_ORIGINALS), revs=tags, workspace=False)


def _dvc(workspace: Workspace, *arguments: str, program: str = "dvc") -> None:
    result = subprocess.run(
        [sys.executable, "-P", "-m", program, *arguments],
        cwd=workspace.root,
        env=processes.environment(),
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        errors="replace",
        preexec_fn=processes.end_with_parent,
        check=False,
    )
    if result.returncode:
        said = result.stderr[max(0, result.stderr.find("ERROR")) :].removeprefix("ERROR: ")
        raise Failure(f"`dvc {arguments[0]}` failed: {' '.join(said.split())[:500]}")


if __name__ == "__main__":
    try:
        _push_originals(sys.argv[2:])
    except DvcException as error:
        sys.exit(f"ERROR: {error}")
