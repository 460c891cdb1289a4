"""Hash what determines each stage's outputs, so that an upgrade reuses nothing stale and redoes nothing else."""

import ast
import sys
from collections.abc import Sequence
from functools import cache
from importlib.metadata import distributions
from pathlib import Path

from sightmill.core import storage
from sightmill.core.params.schema import Params
from sightmill.networks import catalogue

_PACKAGE = Path(__file__).parent.parent
# The libraries whose version can change an output, by the name they are imported under.
_LIBRARIES = {"PIL": "pillow", "sklearn": "scikit-learn"} | {
    name: name for name in ("matplotlib", "numpy", "pi_heif", "pydicom", "scipy", "tensorflow", "tensorflow_transform")
}
# These store, report, fetch or start processes. What they pass on is hashed as data or as params.
_NO_EFFECT = (
    *("core", "decisions", "registry", "networks.catalogue", "inference.cores"),
    *(f"data.{name}" for name in ("cluster", "mapping", "visiting")),
    *(f"workspace.{name}" for name in ("fingerprints", "layout", "source", "weights")),
    *(f"workspace.versions.{name}" for name in ("models", "unfinished")),
    *(f"training.{name}" for name in ("cluster", "devices", "tf_config")),
)
# What shapes a stage's outputs though it is among those, or runs in another process.
_ALSO = {"train": ["training.worker"], "evaluate": ["core.tables"]}


def of_stage(stage: str, network: str) -> str:
    """Of the networks, only the one in use counts."""
    own = [type(catalogue.find(network)).__module__] if stage in ("train", "export") else []
    return code(*(f"sightmill.{name}" for name in (f"stages.{stage}", *_ALSO.get(stage, ()))), *own)


def of_stages(stages: Sequence[str], network: str, cache: Path) -> list[str]:
    """Parsing the source takes half a second, so it is done only when a file or a library has changed."""
    files = sorted([*_PACKAGE.rglob("*.py"), *_PACKAGE.glob("*/templates/*")])
    libraries = list(map(_version, _LIBRARIES.values()))
    key = storage.digest(stages, network, sys.version, libraries, list(map(storage.file_digest, files)))
    if known := storage.recall(cache, dict[str, list[str]], {}).get(key):
        return known
    storage.save(cache, {key: (found := [of_stage(stage, network) for stage in stages])})
    return found


def of_version(training: str, params: Params) -> str:
    """Other export params, or other code for it, make another version from the same training."""
    return storage.digest(training, params.export.model_dump(), of_stage("export", params.model.name))


def code(*roots: str) -> str:
    """A hash of these modules and all that they import. Comments and docstrings do not count."""
    parts: dict[str, str] = {}
    pending = list(roots)
    # The artifacts are imported from their package, and not from the files that define them.
    exported = (name.rpartition(".") for name in _read(_PACKAGE / "artifacts/__init__.py")[1])
    homes = {f"sightmill.artifacts.{name}": home for home, _, name in exported if home != "sightmill.artifacts"}
    while pending:
        imported = pending.pop()
        top, _, inner = (name := homes.get(imported, imported)).partition(".")
        if top in _LIBRARIES:
            parts[top] = _version(_LIBRARIES[top])
        elif top == "sightmill" and name not in parts and (name in roots or not inner.startswith(_NO_EFFECT)):
            parts[name], imports = _read(_PACKAGE / f"{inner.replace('.', '/')}.py")
            pending += imports
    return storage.digest(parts)


@cache
def _version(library: str) -> str:
    """Empty for an optional library that is absent, so that installing it reads the files that were skipped."""
    return next((each.version for each in distributions(name=library)), "")


@cache
def _read(path: Path) -> tuple[str, list[str]]:
    if not path.is_file():
        return "", []
    imports = []
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            imports += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            imports += [str(node.module), *(f"{node.module}.{alias.name}" for alias in node.names)]
    templates = [storage.file_digest(template) for template in sorted(path.parent.glob("templates/*"))]
    return storage.digest(storage.code_digest(path), templates), imports
