"""What MLflow's client cannot do to a store's database. Tests hold it to the pinned MLflow's tables."""

import os
import sqlite3
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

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
# A number that one clone passed over may be another's version.
_FORGET_DELETED = "DELETE FROM model_versions WHERE current_stage = 'Deleted_Internal'"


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
        copy(database, trial := Path(folder, database.name))
        with processes.start(["mlflow", "db", "upgrade", sqlite_uri(trial)], None, {}) as process:
            print(*process.communicate(), file=sys.stderr)
        if process.returncode:
            raise InputError(
                f"{database} is from a release of MLflow that this one cannot read or migrate, probably a later one. "
                "Upgrade Sightmill, or restore the file from a backup."
            )
        copy(database, backup)
        copy(trial, database)
    progress.heading(f"Migrated the MLflow store to the installed release of MLflow. The old one is kept as {backup}")


def copy(source: Path, target: Path) -> None:
    """In one transaction, and safely while others have either open."""
    with _connected(source) as original, _connected(target) as duplicate:
        original.backup(duplicate)


def merge(database: Path, artifacts: Path, theirs: Path, earlier: Path | None) -> None:
    """Make in `database` the changes that led from `earlier` to `theirs`, which are copies that may be changed.

    It goes by whole rows, in one transaction. Where both sides changed a row, this side's stays.
    """
    with _connected(database) as own, own:
        own.execute("BEGIN IMMEDIATE")
        own.execute(_FORGET_DELETED)
        ids = dict(own.execute("SELECT name, experiment_id FROM experiments"))
        new, old = _rows(theirs, artifacts, ids), _rows(earlier, artifacts, ids) if earlier else {}
        for table, (columns, rows) in new.items():
            before, names = old.get(table, ((), set()))[1], ", ".join(columns)
            if gone := before - rows:
                found = own.execute(f'SELECT rowid, {names} FROM "{table}"').fetchall()
                own.executemany(f'DELETE FROM "{table}" WHERE rowid = ?', [row[:1] for row in found if row[1:] in gone])
            marks = ", ".join("?" * len(columns))
            own.executemany(f'INSERT OR IGNORE INTO "{table}" ({names}) VALUES ({marks})', rows - before)


def _rows(database: Path, artifacts: Path, ids: dict[str, int]) -> dict[str, Any]:
    """Each table's columns and rows, with the addresses and experiments' ids of the store that they are for."""
    follow_move(database, artifacts)
    with _connected(database) as connection, connection:
        connection.execute(_FORGET_DELETED)
        experiments, tables = connection.execute("SELECT experiment_id, name FROM experiments").fetchall(), {}
        renumbered = {number: ids.setdefault(name, max(ids.values(), default=0) + 1) for number, name in experiments}
        query = "SELECT name FROM sqlite_master WHERE type = 'table' AND name != 'alembic_version'"
        for (table,) in connection.execute(query).fetchall():
            # This leaves out those that SQLite works out itself.
            columns = [f'"{column[1]}"' for column in connection.execute(f'PRAGMA table_info("{table}")')]
            found = connection.execute(f'SELECT {", ".join(columns)} FROM "{table}"')
            places = [renumbered if column == '"experiment_id"' else {} for column in columns]
            tables[table] = columns, {tuple(map(dict.get, places, row, row)) for row in found}
        return tables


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
