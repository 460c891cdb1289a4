import shutil
import sqlite3
from contextlib import closing
from dataclasses import replace

import pygit2
import pytest
import synthetic
from support import COLOURS, command, make_workspace, read_json, run_stages, set_params, verdict, write_classes

from sightmill.artifacts import Training
from sightmill.core import InputError, storage
from sightmill.registry import champions, listing, location, mlflow_internals
from sightmill.workspace.layout import Workspace
from sightmill.workspace.setup import prepare
from sightmill.workspace.versions.models import open_store


def test_run_holds_params_curves_results_and_reports(trained):
    client = open_store(trained).client
    run = client.get_run(verdict(trained)["run_id"])
    assert run.info.status == "FINISHED"
    assert run.info.run_name.startswith("v1 cnn (")
    assert run.data.params["train.epochs"] == "2"
    assert run.data.metrics["accuracy"] == read_json(trained.metrics)["accuracy"]
    assert {"loss", "learning_rate", "images_per_second", "step_seconds"} <= run.data.metrics.keys()
    assert run.data.metrics["seconds/train"] > 0
    assert [point.step for point in client.get_metric_history(run.info.run_id, "val_accuracy")] == [16, 32]
    assert "reports/predictions.csv" in [file.path for file in client.list_artifacts(run.info.run_id, "reports")]


def test_model_is_stored_in_the_workspace_and_no_setting_leaks(trained):
    assert open_store(trained).export_of("champion").is_relative_to(trained.store / "artifacts")
    assert location.server_uri() is None


def test_absent_version_to_start_from_is_refused_and_not_saved(trained):
    with pytest.raises(InputError, match=r"model\.weights is version:9\. There is no version 9"):
        prepare(trained.root, None, {"model.weights": "version:9"})
    assert "version:9" not in trained.params.read_text()


def test_version_has_a_git_tag(trained):
    assert verdict(trained)["git_tag"] == "classifier/v1"
    assert b"epochs: 2" in pygit2.Repository(str(trained.root)).revparse_single("classifier/v1:params.yaml").data


@pytest.mark.parametrize(("stage", "spared"), [("ingest", {"tensorflow", "mlflow"}), ("register", {"tensorflow"})])
def test_stage_with_nothing_to_do_spares_itself_slow_imports(trained, stage, spared):
    script = f"""
import sys
from sightmill.stages.runner import run_stage, Workspace
run_stage({stage!r}, Workspace.of_stage())
sys.exit(" ".join(sys.modules.keys() & {spared}) or 0)
"""
    assert command("python", "-P", "-c", script, cwd=trained.root).returncode == 0


def test_run_with_nothing_to_do_leaves_the_store_and_the_report_alone(registered, capsys):
    def stamps():
        files = [location.database(registered.store), registered.report, *registered.store.glob("artifacts/**/*")]
        return {path: storage.stamp_of(path.stat()) for path in files}

    # The first use of a copy corrects its store's addresses.
    open_store(registered)
    before = stamps()
    run_stages(registered, "register")
    assert stamps() == before
    assert verdict(registered)["new"] is False
    assert verdict(registered)["scored_again"] is False
    assert "nothing new to register" in capsys.readouterr().out


def test_version_that_was_deleted_in_mlflow_is_not_listed(copied):
    store = open_store(copied)
    first = store.find(1)
    for _ in range(2):
        store.client.create_model_version(store.name, store.model_folder(first).as_uri(), first.run_id, {"a": "b"})
    store.client.delete_model_version(store.name, "2")
    champions.promote(store, "3")
    assert [(version.version, version.champion) for version in listing.versions(store)] == [(1, False), (3, True)]


def test_a_move_is_followed_in_every_column_where_the_pinned_mlflow_keeps_an_address(trained):
    address, found = location.artifacts(trained.store).as_uri(), set()
    with closing(sqlite3.connect(location.database(trained.store))) as database:
        for (table,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall():
            rows = database.execute(f"SELECT * FROM {table}")
            columns = [column[0] for column in rows.description]
            found |= {(table, c) for row in rows for c, cell in zip(columns, row, strict=True) if address in str(cell)}
    assert found and found <= set(mlflow_internals.ADDRESSES)


def test_champion_changes_only_through_the_gate_or_a_command(registered, monkeypatch):
    store = open_store(registered)
    synthetic.run(registered, confusing={"red": "blue"})
    assert verdict(registered)["version"] == 2
    assert verdict(registered)["outcome"] == "rejected"
    assert store.champion() == 1

    set_params(registered, {"train.learning_rate": 0.003, "gate.manual_approval": True})
    with monkeypatch.context() as experiment:
        experiment.setenv("DVC_EXP_BASELINE_REV", "any")
        synthetic.run(registered, temperature=2)
    assert verdict(registered)["outcome"] == "experiment"
    assert len(store.model_versions()) == 2
    assert store.champion() == 1

    run_stages(registered, "register")
    assert verdict(registered)["outcome"] == "needs approval"
    assert verdict(registered)["comparison"]["images"] == 60
    assert store.champion() == 1
    assert len(list(store.logged_models())) == 3
    assert store.client.get_run(verdict(registered)["run_id"]).info.run_name.startswith("v3 learning_rate=0.003 cnn (")

    # A rerun neither registers again nor undoes a rollback, even without the last verdict.
    for number in "31":
        champions.promote(store, number)
    before = verdict(registered)
    registered.verdict.unlink()
    run_stages(registered, "register")
    assert len(store.model_versions()) == 3
    assert store.champion() == 1
    assert verdict(registered) == before | {"new": False}
    assert [promotion.version for promotion in champions.history(store)] == [1, 3, 1]
    assert champions.best(store) == 3
    champions.promote(store, "2")
    assert champions.best(store) == 2


def test_failed_training_is_marked_and_leaves_the_champion(copied):
    store = open_store(copied)
    set_params(copied, {"train.learning_rate": 10, "train.optimizer": "sgd", "train.warmup": 0})
    with pytest.raises(InputError, match=r"diverged.*Lower train\.learning_rate"):
        run_stages(copied, "train")
    assert len(store.model_versions()) == 1
    assert store.champion() == 1
    statuses = [run.info.status for run in store.client.search_runs([store.experiment_id()])]
    assert sorted(statuses) == ["FAILED", "FINISHED"]


@pytest.mark.slow
def test_classes_may_be_added_and_renamed_but_not_removed(tmp_path, empty_store):
    images = tmp_path / "images"
    write_classes(images / "train", 20)
    write_classes(images / "test", 30, prefix="t")
    workspace = empty_store(make_workspace(tmp_path / "ws", images))
    synthetic.run(workspace)

    for split in ("train", "test"):
        (images / split / "red").rename(images / split / "crimson")
        write_classes(images / split, 20, {"yellow": (200, 200, 40)}, split)
    write_classes(images / "train", 5, {"green": COLOURS["green"]}, "more")
    # The champion is not given credit for an image that it trained on.
    next((images / "train/blue").iterdir()).rename(images / "test/blue/moved.png")
    synthetic.run(workspace)
    found = verdict(workspace)
    assert found["outcome"] == "promoted"
    assert found["classes"]["kept"]["red"] == "crimson"
    assert "100.0% against 100.0% for version 1 on the same 90 test images" in found["reason"]
    assert found["drift"]["new_mix"] == {"yellow": 40, "green": 5}
    assert found["drift"]["on_new"]["images"] == 5
    assert found["drift"]["on_new"]["accuracy"] == 1
    assert "with 1 new class: yellow" in workspace.report.read_text()

    shutil.rmtree(images / "train/blue")
    synthetic.run(workspace)
    assert verdict(workspace)["outcome"] == "needs approval"
    assert verdict(workspace)["classes"]["removed"] == ["blue"]
    listed = listing.versions(open_store(workspace))
    assert [(v.champion, v.comparable) for v in listed] == [(False, False), (True, True), (False, True)]


@pytest.mark.parametrize("step", ["before", "after"])
def test_crash_around_a_promotion_is_finished_by_the_next_run(copied, empty_store, monkeypatch, step):
    copied = replace(copied, home=copied.root / "other")
    copied.store.mkdir(parents=True)
    empty_store(copied)
    set_champion = champions.set_champion

    def crash(*given, **named):
        if step == "after":
            set_champion(*given, **named)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(champions, "set_champion", crash)
        run_stages(copied, "register")
    run_stages(copied, "register")
    [version] = listing.versions(open_store(copied))
    assert version.champion is True
    assert version.verdict == "promoted"
    assert len(version.promotions) == 1
    assert verdict(copied)["new"] is True


def test_verdict_that_a_crash_kept_from_being_told_is_still_new(registered):
    store, run_id = open_store(registered), verdict(registered)["run_id"]
    store.client.set_terminated(run_id, "KILLED")
    run_stages(registered, "register")
    assert verdict(registered)["new"] is True
    assert store.run(run_id).info.status == "FINISHED"


def test_copy_does_not_write_into_the_original_and_survives_a_move(trained, copied, tmp_path):
    def contents():
        return {path: storage.file_digest(path) for path in trained.root.rglob("*") if path.is_file()}

    before = contents()
    set_params(copied, {"export.target_recall": 0.5})
    run_stages(copied, "export")
    assert contents() == before

    moved = Workspace.at(copied.root.rename(tmp_path / "moved here"))
    store = open_store(moved)
    assert [store.export_of(number).is_relative_to(moved.root) for number in (1, 2)] == [True, True]
    assert store.client.list_artifacts(verdict(trained)["run_id"], "reports")
    assert "blue " in command("sightmill", "predict", moved.images / "blue/0.png", cwd=moved.root).stdout


def test_version_that_the_gate_stopped_is_judged_again_on_new_test_images(registered, tmp_path, capsys):
    store, aside = open_store(registered), tmp_path / "aside"
    (tmp_path / "images/test/red").rename(aside)
    synthetic.run(registered, temperature=2)
    assert verdict(registered)["outcome"] == "needs approval"
    assert verdict(registered)["comparison"]["images"] == 40

    aside.rename(tmp_path / "images/test/red")
    synthetic.run(registered, temperature=2)
    assert "Version   2, scored again on today's test images" in capsys.readouterr().out
    assert verdict(registered)["version"] == 2
    assert verdict(registered)["outcome"] == "promoted"
    assert store.champion() == 2
    assert [(v.examples, v.verdict, v.comparable) for v in listing.versions(store)] == [(60, "promoted", True)] * 2
    assert store.client.get_run(verdict(registered)["run_id"]).data.metrics["examples"] == 60


@pytest.mark.parametrize("held", [False, True])
def test_new_test_images_do_not_undo_a_rollback(registered, tmp_path, held):
    store = open_store(registered)
    synthetic.run(registered, temperature=2)
    set_params(registered, {"gate.manual_approval": held})
    synthetic.run(registered, temperature=3)
    champions.promote(store, "1")
    set_params(registered, {"gate.manual_approval": False})
    write_classes(tmp_path / "images/test", 1, prefix="new")
    synthetic.run(registered, temperature=3)
    assert store.champion() == 1
    assert [version.examples for version in listing.versions(store)] == [60, 60, 63]


def test_warm_start_from_a_version_follows_classes_by_name(copied, tmp_path):
    # The new class is the largest, so it shifts every old class's index.
    write_classes(tmp_path / "images", 40, {"yellow": (200, 200, 40)})
    shutil.rmtree(tmp_path / "images/green")
    frozen = {"model.weights": "version:1", "model.trainable": "head", "train.learning_rate": 1e-9, "train.epochs": 1}
    set_params(copied, frozen)
    run_stages(copied, last="evaluate")
    recalls = (copied.reports / "classes.csv").read_text().splitlines()[1:]
    assert {row.split(",")[0] for row in recalls if row.split(",")[3] == "1.0"} == COLOURS.keys() - {"green"}

    set_params(copied, {"train.learning_rate": 0.01, "train.epochs": 3})
    run_stages(copied, "train", "evaluate")
    assert read_json(copied.metrics)["accuracy"] == 1


@pytest.mark.slow
def test_training_goes_on_without_mlflow_and_register_fills_the_gap(prepared, monkeypatch, capsys):
    with monkeypatch.context() as outage:
        outage.setenv("MLFLOW_TRACKING_URI", "unusable://store")
        run_stages(prepared, "train", "evaluate")
    assert "MLflow cannot be written to" in capsys.readouterr().err
    run_stages(prepared, "register")
    points = open_store(prepared).client.get_metric_history(verdict(prepared)["run_id"], "loss")
    assert [point.value for point in points] == [point.loss for point in Training.read(prepared.training).history.steps]
