"""Where the MLflow store is. None of this needs MLflow, which is slow to import."""

import os
import sqlite3
from contextlib import closing
from pathlib import Path

from sightmill.core.workspace import Workspace

# The columns in which MLflow keeps an absolute address of its files.
_ADDRESSES = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)
BUSY_SECONDS = 60


def server_uri() -> str | None:
    return os.environ.get("MLFLOW_TRACKING_URI") or None


def database(workspace: Workspace) -> Path:
    return workspace.store / "mlflow.db"


def artifacts(workspace: Workspace) -> Path:
    return workspace.store / "artifacts"


def store_exists(workspace: Workspace) -> bool:
    return bool(server_uri()) or database(workspace).is_file()


def follow_move(workspace: Workspace) -> None:
    """Point a store that was moved, copied or restored at its own files, and no longer at the original's."""
    if not database(workspace).is_file():
        return
    here = artifacts(workspace).as_uri()
    with closing(sqlite3.connect(database(workspace), BUSY_SECONDS)) as connection, connection:
        query = "SELECT DISTINCT artifact_location FROM experiments WHERE artifact_location GLOB ?"
        for old in {row[0] for row in connection.execute(query, ["file://*/mlflow/artifacts"])} - {here}:
            for table, column in _ADDRESSES:
                connection.execute(
                    f"UPDATE {table} SET {column} = :here || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old",
                    {"here": here, "old": old},
                )
