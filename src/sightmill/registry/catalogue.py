"""The versions and the champion, for reading. A local store is read without MLflow, which takes seconds to import."""

import sqlite3
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

from sightmill.core.errors import InputError
from sightmill.core.params import file as params_file
from sightmill.core.workspace import Workspace
from sightmill.registry import location

CHAMPION = "champion"
# Within an MLflow model's folder.
EXPORT = "artifacts/export"


@dataclass(frozen=True)
class Record:
    """The fields are named as in MLflow's ModelVersion."""

    version: int
    run_id: str
    creation_timestamp: int
    tags: Mapping[str, str]


@dataclass(frozen=True)
class Catalogue:
    workspace: Workspace
    # Oldest first.
    records: dict[int, Record]
    champion: int | None

    def find(self, which: str | int) -> int:
        """`champion`, or a version by number. It has its files."""
        records, text = self.records, str(which).lower()
        if not records:
            raise InputError(f"{self.workspace.home} has no model yet. Train one with `sightmill run`.")
        digits = text.removeprefix("v")
        number = self.champion if text == CHAMPION else int(digits) if digits.isdecimal() else -1
        if number is None:
            raise InputError(
                "No version has passed the gate, so there is no champion. `sightmill models` says why; "
                f"`sightmill promote {max(records)}` puts the latest in service all the same."
            )
        usable = ", ".join(str(other) for other, record in records.items() if "pruned" not in record.tags)
        if number not in records:
            raise InputError(f"There is no version {which}. The versions are {usable}.")
        if "pruned" in records[number].tags:
            raise InputError(f"The model of version {number} was removed by `prune`. Those that remain are {usable}.")
        return number


def model_name(workspace: Workspace) -> str:
    """Only the name is read, so that a mistake elsewhere in params.yaml does not stop predictions."""
    settings = params_file.defaults() | params_file.read(workspace.params)
    return params_file.check({"registry.name": settings["registry.name"]}).registry.name


def read(workspace: Workspace) -> Catalogue:
    if location.server_uri():
        from sightmill.registry.store import Store

        return Store.of(workspace).catalogue()
    return _read_local(workspace)[0]


def export_of(workspace: Workspace, which: str | int) -> Path:
    if not location.server_uri():
        catalogue, addresses = _read_local(workspace)
        address = urlparse(addresses[catalogue.find(which)])
        if address.scheme == "file" and (export := Path(url2pathname(address.path), EXPORT)).is_dir():
            return export
    from sightmill.registry.store import Store

    return Store.of(workspace).export_of(which)


def _read_local(workspace: Workspace) -> tuple[Catalogue, dict[int, str]]:
    """Also the address of each version's files."""
    name = model_name(workspace)
    if not location.store_exists(workspace):
        return Catalogue(workspace, {}, None), {}
    location.follow_move(workspace)
    with closing(sqlite3.connect(location.database(workspace), location.BUSY_SECONDS)) as database:
        # One transaction, so that a version that is being registered is seen whole or not at all.
        database.execute("BEGIN")
        rows = database.execute(
            "SELECT version, run_id, creation_time, coalesce(storage_location, source) FROM model_versions "
            "WHERE name = ? AND current_stage != 'Deleted_Internal' ORDER BY version",
            [name],
        ).fetchall()
        tags = database.execute("SELECT version, key, value FROM model_version_tags WHERE name = ?", [name]).fetchall()
        aliases = dict(database.execute("SELECT alias, version FROM registered_model_aliases WHERE name = ?", [name]))
    by_version: dict[int, dict[str, str]] = {}
    for number, key, value in tags:
        by_version.setdefault(number, {})[key] = value
    records = {number: Record(number, run, created, by_version.get(number, {})) for number, run, created, _ in rows}
    return Catalogue(workspace, records, aliases.get(CHAMPION)), {row[0]: row[-1] for row in rows}
