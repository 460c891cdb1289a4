"""Where a workspace's services answer."""

import os
from dataclasses import dataclass

from dotenv import dotenv_values

from sightmill.core import InputError, locks, secrets, storage
from sightmill.core.ports import LOOPBACK
from sightmill.registry.location import server_uri
from sightmill.workspace.layout import Workspace


@dataclass(frozen=True)
class Addresses:
    prefect_api: str
    mlflow: str


def of_running(workspace: Workspace) -> Addresses | None:
    """Those of `sightmill up`, if it is running here."""
    path = workspace.addresses
    return storage.load(path, Addresses) if path.is_file() and locks.is_held(workspace.services_lock) else None


def mlflow_port(workspace: Workspace) -> int:
    port = dotenv_values(workspace.server_settings).get("MLFLOW_PORT") or "5000"
    if not port.isdecimal() or not 0 < int(port) < 2**16:
        raise InputError(f"MLFLOW_PORT in {workspace.server_settings} is {port}. It must be a number from 1 to 65535.")
    return int(port)


def mlflow_ui(workspace: Workspace) -> str:
    """Where it is, or would be if it were started."""
    if (server := server_uri()) and server.startswith("http"):
        return secrets.without_passwords(server).rstrip("/")
    running = of_running(workspace)
    return running.mlflow if running else f"http://{LOOPBACK}:{mlflow_port(workspace)}"


def mlflow_page(ui: str, experiment_id: str, run_id: str = "") -> str:
    return f"{ui}/#{mlflow_route(experiment_id, run_id)}"


def mlflow_route(experiment_id: str, run_id: str = "") -> str:
    """A run, or the list of runs. Without the query, MLflow opens its menus for language models."""
    return f"/experiments/{experiment_id}/runs{f'/{run_id}' if run_id else ''}?workflowType=machine_learning"


def prefect_settings(workspace: Workspace) -> dict[str, str]:
    """For a Prefect server that keeps its state in the workspace."""
    return {
        "PREFECT_HOME": str(workspace.prefect),
        "PREFECT_UI_STATIC_DIRECTORY": str(workspace.prefect / "ui"),
        # The UI calls the API by whichever name and port it was itself reached.
        "PREFECT_UI_API_URL": os.environ.get("PREFECT_UI_API_URL", "/api"),
        "PREFECT_SERVER_UI_SHOW_PROMOTIONAL_CONTENT": "false",
        # Forget flow runs after 90 days. MLflow keeps the record of every model.
        "PREFECT_SERVER_SERVICES_DB_VACUUM_ENABLED": "true",
    }
