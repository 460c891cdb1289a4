"""Ask DVC through its commands, and read its lock files, for which importing DVC would take a second."""

import hashlib
import re
from graphlib import TopologicalSorter
from pathlib import Path

from ruamel.yaml import YAML

from sightmill.core import Failure, InputError, processes
from sightmill.core.errors import DamagedFile
from sightmill.workspace.layout import STAGES


def run(root: Path, *arguments: str) -> str:
    with processes.start(["dvc", *arguments], root, {}) as process:
        output, errors = process.communicate()
    if process.returncode:
        said = errors[max(0, errors.find("ERROR")) :].removeprefix("ERROR: ")
        raise Failure(f"`dvc {arguments[0]}` failed: {' '.join(said.split())[:500]}")
    return output


def stage_order(root: Path) -> list[str]:
    """Those of the workspace's dvc.yaml, the user's own included."""
    try:
        chart = run(root, "dag", "--mermaid")
    except Failure as error:
        if "dvc.lock" in str(error):
            raise DamagedFile(
                f"{root / 'dvc.lock'} is damaged ({error}). Delete it, and run again; finished work is reused."
            ) from None
        if "config file error" in str(error):
            raise InputError(f"Correct {root / '.dvc/config'}, or config.local beside it: {error}") from None
        raise InputError(f"DVC cannot read the pipeline in {root}: {error}") from None
    names, order = dict(re.findall(r'(node\d+)\["(.*)"\]', chart)), TopologicalSorter[str]()
    if absent := [stage for stage in STAGES if stage not in names.values()]:
        raise DamagedFile(
            f"{root / 'dvc.yaml'} has no {absent[0]} stage. To get back the file of version N, run "
            "`git checkout classifier/vN -- dvc.yaml`."
        )
    for before, after in re.findall(r"(node\d+)-->(node\d+)", chart):
        order.add(after, before)
    for node in names:
        order.add(node)
    return [names[node] for node in order.static_order() if not re.search(r"dvc\.yaml:|\.dvc$", names[node])]


def md5(file: Path) -> str:
    with file.open("rb") as content:
        return hashlib.file_digest(content, lambda: hashlib.md5(usedforsecurity=False)).hexdigest()


def object_in(cache: Path, md5: str) -> Path:
    return cache / md5[:2] / md5[2:]


def current(dvc_lock: Path) -> dict[str, str]:
    return outputs(dvc_lock.read_bytes()) if dvc_lock.is_file() else {}


def outputs(content: bytes) -> dict[str, str]:
    """DVC's hash of each, by path. An entry of DVC's run cache reads as a dvc.lock of one stage."""
    document = YAML(typ="safe").load(content) or {}
    stages = document["stages"].values() if "stages" in document else [document]
    return {output["path"]: output["md5"] for stage in stages for output in stage.get("outs", ()) if "md5" in output}
