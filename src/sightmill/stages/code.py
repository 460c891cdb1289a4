"""Fingerprint the code that a stage runs, so that an upgrade never reuses stale outputs."""

import ast
from functools import cache
from importlib.metadata import version
from pathlib import Path

from sightmill.core import storage

_PACKAGE = Path(__file__).parent.parent
# The libraries whose version can change an output, by the name they are imported under.
_LIBRARIES = {
    "PIL": "pillow",
    "matplotlib": "matplotlib",
    "numpy": "numpy",
    "pi_heif": "pi-heif",
    "scipy": "scipy",
    "sklearn": "scikit-learn",
    "tensorflow": "tensorflow",
    "tensorflow_transform": "tensorflow-transform",
}
# These only report or fetch, so a change to them is no reason to train again.
_NO_EFFECT = (
    "sightmill.core.progress",
    "sightmill.core.terminal",
    "sightmill.core.errors",
    "sightmill.registry",
    "sightmill.stages.registration",
)
# What a stage runs in other processes, without importing it.
_STARTED_BY = {"train": ["sightmill.training.worker"]}


def stage_names() -> list[str]:
    return sorted(
        {path.stem for path in Path(__file__).parent.glob("*.py")}
        - {"__init__", "code", "runner", "times", "registration"}
    )


def fingerprint(stage: str) -> str:
    """A hash of the stage's module and all that it imports from Sightmill. Comments do not count."""
    parts: dict[str, str] = {}
    pending = [f"sightmill.stages.{stage}", *_STARTED_BY.get(stage, ())]
    while pending:
        name = pending.pop()
        top = name.partition(".")[0]
        if top in _LIBRARIES:
            parts[top] = _version(top)
        elif top == "sightmill" and name not in parts and not name.startswith(_NO_EFFECT):
            parts[name], imports = _read(name)
            pending += imports
    return storage.digest(parts)


@cache
def _version(library: str) -> str:
    return version(_LIBRARIES[library])


@cache
def _read(module: str) -> tuple[str, list[str]]:
    path = _PACKAGE.joinpath(*module.split(".")[1:]).with_suffix(".py")
    if not path.is_file():
        return "", []
    tree = ast.parse(path.read_bytes())
    imports = []
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imports += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
    templates = [storage.file_digest(template) for template in sorted(path.parent.glob("templates/*"))]
    return storage.digest(ast.dump(tree), templates), imports
