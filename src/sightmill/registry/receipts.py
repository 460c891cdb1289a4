"""A local record of each registration, so that a run with nothing to do need not import MLflow."""

from pathlib import Path

from sightmill.artifacts.verdict import Verdict
from sightmill.core import storage
from sightmill.core.workspace import Workspace
from sightmill.registry.location import server_uri, store_exists

# How a flow tells its stages which flow run they are part of.
FLOW_RUN_VARIABLE = "SIGHTMILL_FLOW_RUN"


def folder(workspace: Workspace) -> Path:
    return workspace.store / "receipts"


def path(workspace: Workspace, name: str, fingerprint: str) -> Path:
    return folder(workspace) / f"{fingerprint}-{storage.digest(name, server_uri())}.json"


def find(workspace: Workspace, name: str, fingerprint: str) -> Verdict | None:
    receipt = path(workspace, name, fingerprint)
    return storage.load(receipt, Verdict) if store_exists(workspace) and receipt.is_file() else None


def keep(workspace: Workspace, name: str, verdict: Verdict) -> None:
    storage.save(path(workspace, name, verdict.fingerprint), verdict)
