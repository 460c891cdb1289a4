"""Workspaces of earlier formats, as the releases that wrote them left them. make_fixture.py says what each holds."""

import json
import re
import tarfile
from dataclasses import asdict
from pathlib import Path

import pytest
from ruamel.yaml import YAML
from support import (
    BIN,
    CHECKOUT,
    command,
    copy_workspace,
    git,
    read_json,
    run_stages,
    stages_run,
    verdict,
    versions,
    write_classes,
)

import sightmill
from sightmill.api import audit
from sightmill.api.exports import export
from sightmill.artifacts import Card, Examples, Findings, Index, Training
from sightmill.core import InputError, storage
from sightmill.core.params import file as params_file
from sightmill.data.splits import ledger
from sightmill.evaluation import grades
from sightmill.inference.classifier import Classifier
from sightmill.registry import listing
from sightmill.review.desk import Choice, Desk
from sightmill.workspace import upgrade
from sightmill.workspace.layout import FORMAT, Workspace
from sightmill.workspace.setup import prepare
from sightmill.workspace.versions.models import export_of, open_store
from sightmill.workspace.writer import writing

OWN_FILES = ("params.yaml", "prefect.yaml", "dvc.yaml", ".sightmill/format")
# Those that `models --json` has gained.
NEW_KEYS = {"mean_average_precision": None} | dict.fromkeys(["false_alarms", "recall", "auroc", *grades.SCORES])
# It goes through every migration.
first_format = pytest.mark.parametrize("old", [1], indirect=True, ids="format {}".format)


@pytest.fixture(params=range(1, FORMAT), ids="format {}".format)
def old(request, tmp_path):
    with tarfile.open(Path(__file__).with_name(f"format-{request.param}.tar.xz")) as archive:
        archive.extractall(tmp_path, filter="data")
    (tmp_path / "ws/.sightmill/bin").symlink_to(BIN)
    return Workspace.open(tmp_path / "ws")


@pytest.fixture
def answers(old):
    return read_json(old.root.parent / "answers.json")


def contents(workspace):
    return {name: (workspace.root / name).read_text() for name in OWN_FILES}


def assert_same_answers(rows, expected):
    assert [row["label"] for row in rows] == [row["label"] for row in expected]
    for row, wanted in zip(rows, expected, strict=True):
        assert row["probabilities"] == pytest.approx(wanted["probabilities"], abs=1e-5)


def assert_models_answer_as_they_did(workspace, answers):
    for number in "123":
        model, files = (
            Classifier(export_of(workspace, number)),
            [workspace.root / row["path"] for row in answers[number]],
        )
        assert_same_answers(list(map(model.describe, model.answers(files))), answers[number])


def only_added_to(before, after):
    """A release's new params are added to the file, and a retired one is dropped with its comment."""
    lines = iter(after.splitlines())
    return all(line in lines for line in before.splitlines() if not re.search("tflite|TensorFlow Lite", line))


@pytest.mark.slow
def test_reading_commands_give_what_they_gave_and_upgrade_nothing(old, answers):
    before = contents(old)
    assert versions(old.root) == [NEW_KEYS | version for version in answers["models"]]
    printed = command("sightmill", "predict", "photos/test", "--model", 3, "--format", "json", cwd=old.root).stdout
    assert_same_answers(json.loads(printed), answers["3"])
    assert_models_answer_as_they_did(old, answers)
    assert contents(old) == before


@first_format
@pytest.mark.slow
def test_old_version_is_exported_with_the_answers_that_it_gave(old, answers, tmp_path):
    export(old, "3", tmp_path / "out", "onnx", int8=False)
    predictions = sightmill.load(tmp_path / "out").predict(old.root / row["path"] for row in answers["3"])
    assert_same_answers(list(map(vars, predictions)), answers["3"])


@first_format
def test_run_upgrades_keeps_all_that_was_there_and_gates_against_the_old_champion(old, answers, warm):
    before = contents(old)
    write_classes(old.root / "photos/train", 1, prefix="new", size=(8, 8))
    # DVC has read the old dvc.yaml by the time that the first stage upgrades it.
    said = command("dvc", "repro", cwd=old.root, env=warm)
    assert f"Upgraded the workspace from format {FORMAT - 1} to {FORMAT}" in said.stderr
    found = verdict(old)
    assert found["version"] == 4
    assert found["outcome"] == "needs approval"
    assert found["comparison"]["version"] == 2
    assert found["reason"].startswith("version 3 was rolled back to 2, and none has been promoted since; it scores")
    assert found["comparison"]["images"] == 60
    assert sum(found["drift"]["new_mix"].values()) == 9
    assert "count" in stages_run(said.stdout)
    assert contents(old)["prefect.yaml"] == before["prefect.yaml"]
    assert only_added_to(before["params.yaml"], contents(old)["params.yaml"])

    # params.yaml still names a base from before the upgrade, which must not keep retraining from being short.
    write_classes(old.root / "photos/train", 1, prefix="newer", size=(8, 8))
    command("dvc", "repro", cwd=old.root, env=warm)
    assert params_file.load(old.params).retrain.base == 2
    assert verdict(old)["version"] == 5
    assert verdict(old)["base"] == 4

    listed = [asdict(version) | {"champion": None} for version in listing.versions(open_store(old))]
    assert listed[:3] == [NEW_KEYS | version | {"champion": None} for version in answers["models"]]
    assert_models_answer_as_they_did(old, answers)
    for number, images in ((1, 20), (3, 22)):
        git("checkout", f"classifier/v{number}", "--", "params.yaml", "dvc.lock", cwd=old.root)
        command(
            "dvc", "checkout", "--force", "snapshot/images", "snapshot/index.json", "snapshot/ledger.csv", cwd=old.root
        )
        assert len(list(old.images.glob("train/red/*"))) == images


@pytest.mark.slow
@pytest.mark.parametrize("old", [4], indirect=True, ids="format {}".format)
def test_decisions_picks_answers_and_a_rollback_are_kept_and_the_workspace_trains_on(old, answers, capsys):
    def file(path):
        return storage.file_digest(old.root / path)

    assert "tflite: true" in old.params.read_text()
    assert json.loads(command("sightmill", "monitor", "--json", cwd=old.root).stdout) == answers["monitor"] | {
        "mix": None
    }
    # It was picked before the upgrade, and is labelled in the source after it.
    (old.root / "new/green/0.png").rename(picked := old.root / "photos/test/green/picked.png")
    checked = audit.check(None, old.root, {})
    assert old.format_file.read_text() == "4\n"

    run_stages(old)
    assert "Removed export.tflite from params.yaml" in capsys.readouterr().err
    assert "tflite" not in old.params.read_text()
    assert Findings.read(old.findings) == checked
    used = {example.digest: (example.label, example.split) for example in Examples.read(old.examples).examples}
    assert used[file("new/red/0.png")] == ("red", "train")
    assert used[file("new/blue/0.png")] == ("blue", "train")
    assert used[file(picked)] == ("green", "train")
    assert used[file("photos/train/red/0.png")][0] == "blue"
    assert file("photos/train/red/1.png") not in used
    found = verdict(old)
    assert found["version"] == 4
    assert found["champion"] == 2
    assert found["reason"].startswith("version 3 was rolled back to 2")
    assert (export_of(old, 3) / "tflite/model.tflite").is_file()
    assert json.loads(command("sightmill", "monitor", "--json", cwd=old.root).stdout) == answers["monitor"] | {
        "mix": None
    }


def test_upgrade_gives_todays_stages_and_keeps_the_users_stage_and_comments(old, capsys):
    before = contents(old)
    for _ in range(2):
        with writing(old):
            pass
    assert capsys.readouterr().err.count(f"to {FORMAT}.") == 1
    ours, theirs = (YAML(typ="safe").load(root / "dvc.yaml") for root in (CHECKOUT, old.root))
    assert theirs["stages"].pop("count")["outs"] == ["count.txt"]
    for stage in (*ours["stages"].values(), *theirs["stages"].values()):
        for kind in ("deps", "params"):
            stage.get(kind, []).sort()
    assert theirs == ours
    comments = [line for line in before["dvc.yaml"].splitlines() if line.strip().startswith("#")]
    assert [line for line in old.pipeline.read_text().splitlines() if line.strip().startswith("#")] == comments
    assert "# Our lucky number.\n  seed: 7" in old.params.read_text()
    # A format that had the param keeps its own comment on it.
    assert re.search(r"(with half of them|the validation images too)\.\n  refit: false", old.params.read_text())
    assert "cron: 30 4 * * 1" in contents(old)["prefect.yaml"]


def test_old_snapshot_takes_decisions(old):
    splits, desk = ledger.read(old.ledger), Desk(old, [min(old.root.glob("photos/train/*/*"))])
    desk.decide([Choice(item := desk.next("new", ()), "new")])
    run_stages(old, last="convert")
    examples = Examples.read(old.examples).examples
    assert [example.digest for example in examples if example.label == "new"] == [item.digest]
    used = {example.digest: example.split for example in examples}
    left_out = {decision.digest for decision in Index.read(old.index).reviewed.decisions if decision.label is None}
    assert {image: used.get(image) for image in splits} == splits | dict.fromkeys(left_out)
    assert old.format_file.read_text() == f"{FORMAT}\n"


@pytest.mark.parametrize("writes", range(3))
@first_format
def test_interrupted_upgrade_finishes_on_the_next_run(old, monkeypatch, tmp_path, writes):
    upgrade.upgrade(whole := copy_workspace(old.root, tmp_path / "whole"))
    write, done = storage.write_bytes, []

    def write_or_die(path, content):
        if len(done) == writes:
            raise KeyboardInterrupt
        done.append(write(path, content))

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(storage, "write_bytes", write_or_die)
        prepare(old.root, None, {})
    assert old.format_file.read_text() == "1\n"
    assert contents(prepare(old.root, None, {})) == contents(whole)


@first_format
def test_old_artifacts_are_read_whole_and_later_ones_are_refused(old):
    stored, training = read_json(old.export / "training.json"), Training.read(old.export)
    assert len(training.suspects) == len(stored["doubts"]) > 0
    assert len(training.history.steps) == len(stored["history"]["paces"]) > 0
    storage.save(old.export / "card.json", read_json(old.export / "card.json") | {"format": 99})
    with pytest.raises(InputError, match=r"card\.json is from a later release"):
        Card.read(old.export)
