"""One function for each command, in the modules here, and in this one what `import sightmill` offers.

Nothing in this one changes the caller's environment, logging or working folder.
"""

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from sightmill.api.model import Model
from sightmill.artifacts import Exported, Findings, Verdict
from sightmill.core import Failure, InputError, processes, progress, storage
from sightmill.core.params.file import flatten
from sightmill.workspace.layout import Workspace

T = TypeVar("T")
StrPath = str | os.PathLike[str]


def run(
    data: StrPath | None = None,
    workspace: StrPath = ".",
    params: Mapping[str, Any] | None = None,
    *,
    network: str | None = None,
) -> Verdict:
    """Train, evaluate and register a model, as `sightmill run` does, printing its progress.

    Args:
        data: A folder of class folders, a manifest or an archive. None is the workspace's own.
        workspace: The workspace's folder, which is made if there is none.
        params: Settings to save in params.yaml, such as `{"train.seed": 1}`.
        network: A network to move to, with its preset.

    Returns:
        The verdict, whose attributes are the keys of verdict.json, such as `version`, `outcome` and `accuracy`.

    Raises:
        InputError: The data, a param or the workspace is at fault.
        Failure: The run failed for another reason.
    """
    source = None if data is None else str(_path(data, "data"))
    folder = _path(workspace, "workspace")
    return _call(Verdict, "run", workspace=folder, data=source, params=_settings(params), network=network)


def check(
    data: StrPath | None = None, params: Mapping[str, Any] | None = None, *, workspace: StrPath | None = None
) -> Findings:
    """Audit a dataset without training, as `sightmill check` does.

    Args:
        data: A folder of class folders, a manifest or an archive. None is the workspace's own.
        params: Any `data`, `split` or `image` settings, such as `{"data.label_column": "species"}`.
        workspace: A workspace whose params, decisions and splits to use, as its next run would.

    Returns:
        The findings, whose attributes are the keys of `check --json`, such as `classes`, `skipped` and `leaks`.

    Raises:
        InputError: The data cannot be read as a dataset, or a param is at fault.
    """
    source = None if data is None else _path(data, "data")
    folder = None if workspace is None else _path(workspace, "workspace")
    return _call(Findings, "check", data=source, workspace=folder, params=_settings(params))


def load(path: StrPath = ".", model: int | StrPath = "champion") -> Model:
    """Load a model to predict with.

    Args:
        path: A workspace, or a folder that `sightmill export` wrote.
        model: In a workspace, "champion" or a version's number.

    Raises:
        InputError: There is no such model, or its files are damaged.
    """
    folder, which = _path(path, "path"), str(model)
    if not (folder / Exported.FILE).is_file():
        if which == "champion" and not Workspace.at(folder).exists():
            raise InputError(f"{folder} is neither a Sightmill workspace nor a folder that `sightmill export` wrote.")
        export, number = _call(tuple[Path, int], "locate", workspace=folder, model=which)
        return Model(export, number)
    if which not in ("champion", str(version := Exported.read(folder).version)):
        raise InputError(f"{folder} holds only version {version}. To load version {which}, give its workspace.")
    return Model(folder, version)


def _path(given: StrPath, name: str) -> Path:
    if not isinstance(given, str | os.PathLike):
        raise InputError(f"`{name}` must be a path, and is {given!r}.")
    return Path(os.path.expanduser(given))  # noqa: PTH111, since Path's own raises for an unknown user.


def _settings(params: Mapping[str, Any] | None) -> dict[str, Any]:
    if not isinstance(params, Mapping | None):
        raise InputError(f'`params` must be a dict such as {{"train.epochs": 5}}, and is {params!r}.')
    return flatten(params or {})


def _plain(value: Any) -> Any:
    """For paths and NumPy's values. Anything else becomes text, which the param's own check then refuses."""
    return value.tolist() if hasattr(value, "tolist") else str(value)


def _call(result: type[T], name: str, **arguments: Any) -> T:
    with tempfile.TemporaryDirectory(prefix="sightmill-") as scratch:
        (file := Path(scratch, "call.json")).write_text(json.dumps([name, arguments], default=_plain))
        variables = {progress.RELAY_VARIABLE: "1"}
        with processes.start(["sightmill.api.calls", str(file)], None, variables, stderr=subprocess.STDOUT) as process:
            try:
                failure, said = processes.relay(process)
            finally:
                process.communicate()
        if process.returncode:
            raise failure or Failure(
                f"Sightmill's process ended with status {process.returncode}. {''.join(said[-1:])}"
            )
        return storage.load(file, result)
