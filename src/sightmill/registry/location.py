"""Where the MLflow store is, given its folder. None of this needs MLflow, which is slow to import."""

import os
from pathlib import Path
from urllib.parse import quote

from sightmill.core import InputError

# The alias of the version that is in service.
CHAMPION = "champion"


def server_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def registry_uri() -> str | None:
    """Where the versions are, if that is not where the runs are."""
    if (uri := os.environ.get("MLFLOW_REGISTRY_URI")) and not server_uri():
        raise InputError(
            "MLFLOW_REGISTRY_URI is set without MLFLOW_TRACKING_URI, so that registry would list models that only "
            "this disk has. Set both, or neither."
        )
    return uri or None


def database(folder: Path) -> Path:
    return folder / "mlflow.db"


def sqlite_uri(path: Path) -> str:
    return f"sqlite:///{quote(str(path))}"


def artifacts(folder: Path) -> Path:
    return folder / "artifacts"


def store_exists(folder: Path) -> bool:
    return bool(server_uri()) or database(folder).is_file()
