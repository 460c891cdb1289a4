"""What happens to an MLflow store over the years."""

import sqlite3
from contextlib import closing

import pytest
import synthetic
from alembic.command import upgrade
from alembic.script import ScriptDirectory
from mlflow.store.db.utils import _get_alembic_config
from mlflow.store.tracking.dbmodels.initial_models import Base
from sqlalchemy import create_engine
from support import copy_workspace, run_stages, set_params, verdict, write_classes

from sightmill.core import InputError
from sightmill.registry import location
from sightmill.registry.store import Store
from sightmill.workspace.versions.models import open_store, promote


def test_versions_outlive_their_deleted_runs(registered, tmp_path):
    store = open_store(registered)
    # It is what `mlflow gc` calls.
    store.client._tracking_client.store._hard_delete_run(verdict(registered)["run_id"])
    write_classes(tmp_path / "images/test", 1, prefix="new")
    synthetic.run(registered)
    assert verdict(registered)["version"] == 1
    assert verdict(registered)["outcome"] == "promoted"
    assert verdict(registered)["champion"] == 1

    set_params(registered, {"gate.manual_approval": True})
    synthetic.run(registered, temperature=2)
    assert verdict(registered)["comparison"]["version"] == 1
    store.client.delete_run(verdict(registered)["run_id"])
    promote(registered, store, "2")
    run_stages(registered, "register")
    assert verdict(registered)["champion"] == 2


@pytest.mark.slow
def test_store_of_an_earlier_mlflow_is_backed_up_and_migrated_and_that_of_a_later_is_named(tmp_path):
    def revision(path):
        with closing(sqlite3.connect(path)) as connection:
            return connection.execute("select version_num from alembic_version").fetchone()[0]

    config = _get_alembic_config(uri := location.sqlite_uri(database := location.database(tmp_path)))
    latest = ScriptDirectory.from_config(config).get_revision("head")
    Base.metadata.create_all(create_engine(uri))
    upgrade(config, latest.down_revision)
    assert Store(tmp_path, "classifier", tmp_path).model_versions() == {}
    [backup] = tmp_path.glob("mlflow.db.before-*")
    assert revision(backup) == latest.down_revision
    assert revision(database) == latest.revision

    (later := tmp_path / "later").mkdir()
    with closing(sqlite3.connect(backup.rename(location.database(later)))) as connection, connection:
        connection.execute("update alembic_version set version_num = 'unknown'")
    with pytest.raises(InputError, match=f"{location.database(later)} is from a release of MLflow"):
        Store(later, "classifier", later)
    assert revision(location.database(later)) == "unknown"


def test_models_stay_in_the_workspace_when_the_tracking_uri_is_a_database(
    registered, empty_store, tmp_path, monkeypatch
):
    database = location.database(empty_store(copy_workspace(registered.root, tmp_path / "other")).store)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", location.sqlite_uri(database))
    monkeypatch.chdir(tmp_path)
    run_stages(registered, "register")
    assert open_store(registered).export_of("champion").is_relative_to(registered.store)
    assert not (tmp_path / "mlruns").exists()


def test_versions_go_to_a_registry_of_their_own(registered, empty_store, tmp_path, monkeypatch):
    runs, registry = (empty_store(copy_workspace(registered.root, tmp_path / name)) for name in ("runs", "registry"))
    monkeypatch.setenv("MLFLOW_REGISTRY_URI", location.sqlite_uri(location.database(registry.store)))
    with pytest.raises(InputError, match="Set both, or neither"):
        open_store(registered)
    monkeypatch.setenv("MLFLOW_TRACKING_URI", location.sqlite_uri(location.database(runs.store)))
    run_stages(registered, "register")
    assert open_store(registered).load(1).classes
    stores = (Store.of_folder(each.store).named("classifier") for each in (runs, registry))
    assert [list(store.model_versions()) for store in stores] == [[], [1]]
