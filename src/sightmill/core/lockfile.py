"""Read what a dvc.lock says that the stages made. Importing DVC to ask would take a second."""

from pathlib import Path

from ruamel.yaml import YAML


def current(dvc_lock: Path) -> dict[str, str]:
    return outputs(dvc_lock.read_bytes()) if dvc_lock.is_file() else {}


def outputs(content: bytes) -> dict[str, str]:
    """DVC's hash of each, by path. An entry of DVC's run cache reads as a dvc.lock of one stage."""
    document = YAML(typ="safe").load(content) or {}
    stages = document["stages"].values() if "stages" in document else [document]
    return {output["path"]: output["md5"] for stage in stages for output in stage.get("outs", ()) if "md5" in output}
