"""Where the MLflow store is, given its folder. None of this needs MLflow, which is slow to import."""

import os
from pathlib import Path
from urllib.parse import quote

# The alias of the version that is in service.
CHAMPION = "champion"


def server_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def database(folder: Path) -> Path:
    return folder / "mlflow.db"


def sqlite_uri(path: Path) -> str:
    return f"sqlite:///{quote(str(path))}"


def artifacts(folder: Path) -> Path:
    return folder / "artifacts"


def store_exists(folder: Path) -> bool:
    return bool(server_uri()) or database(folder).is_file()
