"""Read what a dvc.lock says that the stages made. Importing DVC to ask would take a second."""

from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML


def current(dvc_lock: Path) -> dict[str, str]:
    return outputs(dvc_lock.read_bytes()) if dvc_lock.is_file() else {}


def outputs(content: bytes) -> dict[str, str]:
    """DVC's hash of each, by path."""
    return _hashes((YAML(typ="safe").load(content) or {}).get("stages", {}).values())


def outputs_of_run(content: bytes) -> dict[str, str]:
    """For an entry of DVC's run cache, which is one stage of a dvc.lock."""
    return _hashes([YAML(typ="safe").load(content) or {}])


def _hashes(stages: Iterable[Mapping[str, Any]]) -> dict[str, str]:
    return {output["path"]: output["md5"] for stage in stages for output in stage.get("outs", ()) if "md5" in output}
