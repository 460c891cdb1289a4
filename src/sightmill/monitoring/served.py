"""The latest answers that a workspace's servers gave, in a small database that several of them can share."""

import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path

from sightmill.artifacts import Label, Said, Served
from sightmill.core import InputError
from sightmill.core.errors import DamagedFile

MOST_ANSWERS = 100_000
_FORMAT = 1
_COLUMNS = "time, version, label, confidence, familiarity, familiar"


def add(path: Path, answers: Sequence[Served]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with _opened(path, "rwc") as database, database:
        database.execute(f"CREATE TABLE IF NOT EXISTS answers ({_COLUMNS})")
        database.execute(f"PRAGMA user_version = {_FORMAT}")
        database.executemany(
            "INSERT INTO answers VALUES (?, ?, ?, ?, ?, ?)",
            [(time, version, _packed(said.label), *said[1:]) for time, version, said in answers],
        )
        database.execute("DELETE FROM answers WHERE rowid <= (SELECT max(rowid) FROM answers) - ?", [MOST_ANSWERS])


def read(path: Path) -> list[Served]:
    """Oldest first."""
    if not path.is_file():
        return []
    with _opened(path, "rw") as database:
        if not database.execute("SELECT name FROM sqlite_master").fetchall():
            return []
        rows = database.execute(f"SELECT {_COLUMNS} FROM answers ORDER BY rowid").fetchall()
    return [Served(time, version, _said(*cells)) for time, version, *cells in rows]


def _packed(label: Label) -> str | bytes:
    """Several labels are a blob of JSON, which no class's name can be taken for."""
    return label if isinstance(label, str) else json.dumps(label).encode()


def _said(packed: str | bytes, confidence: float, familiarity: float | None, familiar: int | None) -> Said:
    label = packed if isinstance(packed, str) else tuple(json.loads(packed))
    return Said(label, confidence, familiarity, None if familiar is None else bool(familiar))


@contextmanager
def _opened(path: Path, mode: str) -> Iterator[sqlite3.Connection]:
    """SQLite falls back to reading where it may not write."""
    try:
        with closing(sqlite3.connect(f"{path.as_uri()}?mode={mode}", uri=True, timeout=10)) as database:
            if database.execute("PRAGMA user_version").fetchone()[0] > _FORMAT:
                raise InputError(f"{path} is from a later release. Upgrade Sightmill to read it.")
            yield database
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB):
            raise DamagedFile(f"{path} is damaged. Delete it, and `serve` starts a new record of answers.") from None
        raise
