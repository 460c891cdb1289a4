"""Ask DVC through its commands."""

import re
from graphlib import TopologicalSorter
from pathlib import Path

from sightmill.core import Failure, InputError, processes


def run(root: Path, *arguments: str, program: str = "dvc") -> str:
    with processes.start([program, *arguments], root, {}) as process:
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
        raise InputError(f"DVC cannot read the pipeline in {root}: {error}") from None
    names, order = dict(re.findall(r'(node\d+)\["(.*)"\]', chart)), TopologicalSorter[str]()
    for before, after in re.findall(r"(node\d+)-->(node\d+)", chart):
        order.add(after, before)
    for node in names:
        order.add(node)
    return [names[node] for node in order.static_order() if not re.search(r"dvc\.yaml:|\.dvc$", names[node])]
