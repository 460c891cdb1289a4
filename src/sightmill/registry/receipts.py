"""A local record of each registration, so that a run with nothing to do need not import MLflow."""

from pathlib import Path

from sightmill.artifacts import Verdict
from sightmill.core import storage
from sightmill.registry.location import database, server_uri
from sightmill.registry.mlflow_internals import judged_version


def folder(store: Path) -> Path:
    return store / "receipts"


def path(store: Path, name: str, fingerprint: str) -> Path:
    return folder(store) / f"{fingerprint}-{storage.digest(name, server_uri())}.json"


def find(store: Path, name: str, fingerprint: str) -> Verdict | None:
    """Not one whose version the workspace's store lacks, as it may after an older backup has been restored."""
    verdict = Verdict.recall(path(store, name, fingerprint))
    if verdict is None or server_uri():
        return verdict
    known = database(store).is_file() and judged_version(database(store), name, verdict.run_id) == verdict.version
    return verdict if known else None
