"""Read what a dvc.lock says that the stages made. Importing DVC to ask would take a second."""

from collections.abc import Iterable, Mapping
from typing import Any

from ruamel.yaml import YAML

from sightmill.core.workspace import Workspace


def current(workspace: Workspace) -> dict[str, str]:
    return outputs(workspace.dvc_lock.read_bytes()) if workspace.dvc_lock.is_file() else {}


def is_newer(workspace: Workspace, path: str, stage: str) -> bool:
    """Whether that output has changed since the stage last ran on it."""
    stages = _stages(workspace.dvc_lock.read_bytes())
    used = {dependency["path"]: dependency.get("md5") for dependency in stages.get(stage, {}).get("deps", ())}
    return used.get(path) != _hashes(stages.values()).get(path)


def outputs(content: bytes) -> dict[str, str]:
    """DVC's hash of each, by path."""
    return _hashes(_stages(content).values())


def outputs_of_run(content: bytes) -> dict[str, str]:
    """For an entry of DVC's run cache, which is one stage of a dvc.lock."""
    return _hashes([YAML(typ="safe").load(content) or {}])


def _stages(content: bytes) -> dict[str, Any]:
    return (YAML(typ="safe").load(content) or {}).get("stages", {})


def _hashes(stages: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    return {output["path"]: output["md5"] for stage in stages for output in stage.get("outs", ()) if "md5" in output}
