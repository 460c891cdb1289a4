"""Real DVC reruns what a change affects, and no more."""

import ast
import os
import shutil

import pygit2
import pytest
from support import (
    BIN,
    CHECKOUT,
    COLOURS,
    STAGES,
    background,
    command,
    copy_workspace,
    git,
    make_workspace,
    read_json,
    run_stages,
    set_params,
    stages_run,
    verdict,
    wait_for,
    write_classes,
    write_image,
)

from sightmill.artifacts import Training
from sightmill.registry import listing
from sightmill.workspace.layout import Workspace
from sightmill.workspace.versions.models import open_store

pytestmark = pytest.mark.slow
SCORING = ["ingest", "convert", "evaluate", "register"]


def repro(workspace, env=None):
    return stages_run(command("dvc", "repro", cwd=workspace.root, env=env).stdout)


@pytest.fixture
def workspace(built_once, empty_store, tmp_path):
    """With one version, and no checkpoint left from which a training could be taken up."""

    def build(root):
        for split, count in (("train", 10), ("val", 2), ("test", 5)):
            write_classes(root.parent / "photos" / split, count, prefix=split)
        made = empty_store(make_workspace(root, root.parent / "photos"))
        (root.parent / "photos").rename(root / "photos")
        set_params(made, {"data.path": "photos"})
        command("dvc", "repro", cwd=root)
        shutil.rmtree(made.cache("checkpoints"))

    return copy_workspace(built_once("reproduced", build), tmp_path / "ws")


def scores(workspace):
    return [(version.examples, version.accuracy) for version in listing.versions(open_store(workspace))]


def test_new_test_images_and_a_changed_test_label_train_nothing_and_make_no_version(workspace):
    write_classes(tests := workspace.root / "photos/test", 1, prefix="new")
    assert repro(workspace) == SCORING
    assert scores(workspace) == [(18, 1)]
    (tests / "red/new0.png").rename(tests / "blue/was red.png")
    assert repro(workspace) == SCORING
    assert scores(workspace) == [(18, 17 / 18)]
    assert "94.4%" in workspace.report.read_text()
    assert not workspace.cache("checkpoints").exists()


def test_export_param_trains_nothing(workspace):
    set_params(workspace, {"export.recall_class": "red"})
    assert repro(workspace) == ["ingest", "export", "evaluate", "register"]
    assert list(read_json(open_store(workspace).export_of(2) / "card.json")["thresholds"]) == ["red"]
    run = open_store(workspace).client.get_run(verdict(workspace)["run_id"])
    assert run.data.params["export.recall_class"] == "red"
    assert run.data.metrics["val_accuracy"] == 1
    assert not workspace.cache("checkpoints").exists()


def test_edited_docstrings_and_an_absent_prune_keep_invalidate_nothing(workspace, tmp_path):
    source = shutil.copytree(
        CHECKOUT / "src/sightmill", tmp_path / "source/sightmill", ignore=shutil.ignore_patterns("__pycache__")
    )
    for path in source.rglob("*.py"):
        for node in ast.walk(tree := ast.parse(path.read_bytes())):
            if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef) and ast.get_docstring(node):
                node.body[0].value.value += " Edited."
        path.write_text(ast.unparse(tree))
    workspace.params.write_text(workspace.params.read_text().replace("  keep: 3\n", ""))
    env = {"PYTHONPATH": str(source.parent)}
    assert "Edited." in command("sightmill", "run", "--help", env=env).stdout
    assert repro(workspace, env) == ["ingest", "register"]


def test_train_param_reruns_from_train_and_a_failure_leaves_the_champion(workspace):
    before = scores(workspace)
    set_params(workspace, {"runtime.gpus": [63]})
    failed = command("dvc", "repro", cwd=workspace.root, check=False)
    assert stages_run(failed.stdout) == ["ingest", "train"]
    assert "asks for GPU 63" in failed.stderr
    assert scores(workspace) == before
    assert open_store(workspace).champion() == 1


def test_new_images_retrain_from_the_last_version_and_each_tag_restores_its_own(workspace):
    photos, params = workspace.root / "photos/train", workspace.params.read_bytes()
    write_image(photos / "blue/new.png", COLOURS["blue"])
    (photos / "red/broken.jpg").write_text("not a photo")
    workspace.log("convert").unlink()
    with background(BIN / "dvc", "repro", cwd=workspace.root) as run:
        wait_for(workspace.log("convert").exists, run)
        write_image(photos / "blue/late.png", COLOURS["blue"])
        output, _ = run.communicate(timeout=600)
    assert run.returncode == 0, output
    assert stages_run(output) == list(STAGES), output
    assert "red/broken.jpg" in output, output
    assert verdict(workspace)["version"] == 2
    assert verdict(workspace)["base"] == 1
    assert verdict(workspace)["outcome"] == "needs approval"
    assert len(Training.read(workspace.training).history.epochs) == 1
    assert workspace.params.read_bytes() == params

    # The image that came during the run is left for the next.
    assert read_json(workspace.findings)["classes"]["blue"] == 18
    command("dvc", "repro", "convert", cwd=workspace.root)
    assert read_json(workspace.findings)["classes"]["blue"] == 19

    for number, images in ((1, 10), (2, 11)):
        tagged = pygit2.Repository(str(workspace.root)).revparse_single(f"classifier/v{number}:dvc.lock")
        workspace.dvc_lock.write_bytes(tagged.data)
        command("dvc", "checkout", "--force", cwd=workspace.root)
        # A tag is made before its own verdict, so it must not bring back the one before.
        assert len(list(workspace.images.glob("train/blue/*"))) == images
        assert verdict(workspace)["version"] == 2


@pytest.mark.soak
def test_colleague_gets_the_champion_with_git_and_dvc_alone_and_no_other_version_takes_its_place(workspace, tmp_path):
    set_params(workspace, {"export.target_recall": 0.5, "gate.manual_approval": True})
    command("dvc", "remote", "add", "--default", "store", tmp_path / "remote", cwd=workspace.root)
    command("dvc", "repro", cwd=workspace.root)
    command("sightmill", "push", cwd=workspace.root)
    tag = pygit2.Repository(str(workspace.root)).revparse_single("classifier/v2")
    assert tag.message.startswith("Version 2 of classifier: needs approval\n")

    script = f"""git clone {workspace.root} clone && cd clone
        git checkout "$(git tag --list '*champion-*' --sort=-version:refname | head -n 1)"
        dvc remote add --local --default store {tmp_path / "remote"}
        dvc pull
        dvc repro --single-item register"""
    env = {"PATH": f"{BIN}:{os.environ['PATH']}"}
    with background("bash", "-ec", script, cwd=tmp_path, env=env) as process:
        said = process.communicate(timeout=600)[0]
    assert process.returncode == 0, said
    assert stages_run(said) == ["register"], said
    clone = Workspace.open(tmp_path / "clone")
    cards = [read_json(open_store(each).export_of("champion") / "card.json") for each in (workspace, clone)]
    assert open_store(clone).champion() == 1
    assert cards[1] == cards[0]

    git("clone", workspace.root, "other", cwd=tmp_path)
    git("checkout", "classifier/v2", cwd=(other := Workspace.at(tmp_path / "other")).root)
    command("dvc", "pull", cwd=other.root)
    (other.images / "mine.png").write_bytes(b"the only copy")
    run_stages(other, "register")
    assert verdict(other)["version"] == 2
    assert verdict(other)["champion"] == 1
    assert [path.read_bytes() for path in other.root.glob("snapshot/not_used/*/mine.png")] == [b"the only copy"]
