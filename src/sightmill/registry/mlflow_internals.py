"""What MLflow's client cannot do to a store's database. Tests hold it to the pinned MLflow's tables."""

import os
import sqlite3
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from sightmill.core import processes, progress
from sightmill.core.errors import DamagedFile, InputError
from sightmill.registry.location import sqlite_uri

# The columns in which MLflow keeps an absolute address of its files.
ADDRESSES = (
    ("experiments", "artifact_location"),
    ("runs", "artifact_uri"),
    ("logged_models", "artifact_location"),
    ("model_versions", "storage_location"),
    ("model_versions", "source"),
)
_BUSY_SECONDS = 60


def follow_move(database: Path, artifacts: Path) -> None:
    """Point a store that was moved, copied or restored at its own files, and no longer at the original's."""
    # SQLite also writes a journal beside it.
    if not (os.access(database, os.W_OK) and os.access(database.parent, os.W_OK)):
        return
    here = artifacts.as_uri()
    with _connected(database) as connection, connection:
        query = "SELECT DISTINCT artifact_location FROM experiments WHERE artifact_location GLOB ?"
        for old in {row[0] for row in connection.execute(query, ["file://*/mlflow/artifacts"])} - {here}:
            for table, column in ADDRESSES:
                connection.execute(
                    f"UPDATE {table} SET {column} = :here || substr({column}, length(:old) + 1) "
                    f"WHERE substr({column}, 1, length(:old)) = :old",
                    {"here": here, "old": old},
                )


def upgrade_schema(database: Path) -> None:
    """To that of the installed MLflow. A migration that is interrupted cannot be finished, so it is made on a copy."""
    backup = database.with_name(f"{database.name}.before-{time.strftime('%Y-%m-%d_%H%M%S')}")
    with tempfile.TemporaryDirectory(dir=database.parent, prefix=".partial-") as folder:
        _copy(database, trial := Path(folder, database.name))
        with processes.start(["mlflow", "db", "upgrade", sqlite_uri(trial)], None, {}) as process:
            print(*process.communicate(), file=sys.stderr)
        if process.returncode:
            raise InputError(
                f"{database} is from a release of MLflow that this one cannot read or migrate, probably a later one. "
                "Upgrade Sightmill, or restore the file from a backup."
            )
        _copy(database, backup)
        _copy(trial, database)
    progress.heading(f"Migrated the MLflow store to the installed release of MLflow. The old one is kept as {backup}")


def _copy(source: Path, target: Path) -> None:
    """In one transaction, and safely while others have either open."""
    with _connected(source) as original, _connected(target) as copy:
        original.backup(copy)


@contextmanager
def _connected(database: Path) -> Iterator[sqlite3.Connection]:
    try:
        with closing(sqlite3.connect(database, _BUSY_SECONDS)) as connection:
            yield connection
    except sqlite3.DatabaseError as error:
        # To SQLite, an empty file is a database with no tables.
        if error.sqlite_errorcode in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB) or not database.stat().st_size:
            raise DamagedFile(f"{database} is damaged. It lists your versions, so restore it from a backup.") from None
        raise
