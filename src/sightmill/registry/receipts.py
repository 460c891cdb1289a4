"""A local record of each registration, so that a run with nothing to do need not import MLflow."""

from pathlib import Path

from sightmill.artifacts import Verdict
from sightmill.core import storage
from sightmill.registry.location import server_uri, store_exists

# How a flow tells its stages which flow run they are part of.
FLOW_RUN_VARIABLE = "SIGHTMILL_FLOW_RUN"


def folder(store: Path) -> Path:
    return store / "receipts"


def path(store: Path, name: str, fingerprint: str) -> Path:
    return folder(store) / f"{fingerprint}-{storage.digest(name, server_uri())}.json"


def find(store: Path, name: str, fingerprint: str) -> Verdict | None:
    receipt = path(store, name, fingerprint)
    return Verdict.read(receipt) if store_exists(store) and receipt.is_file() else None
