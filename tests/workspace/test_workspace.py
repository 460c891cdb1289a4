import io
from concurrent.futures import ThreadPoolExecutor, wait

import pygit2
import pytest
from dvc.lock import make_lock
from support import make_workspace, run_stage, run_stages, set_params, write_classes

from sightmill.core import InputError, storage, tables
from sightmill.core.params import file as params_file
from sightmill.data.splits import ledger
from sightmill.stages import ingest
from sightmill.workspace import dvc_internals, git
from sightmill.workspace.layout import Workspace
from sightmill.workspace.setup import prepare


def test_new_workspace_is_committed_and_stays_clean(workspace):
    run_stages(workspace, last="ingest")
    repository = pygit2.Repository(str(workspace.root))
    assert repository.status() == {}
    assert "params.yaml" in repository.head.peel(pygit2.Tree)


@pytest.mark.parametrize("name", ["params.yaml", "reports/q3.txt", "snapshot/images/a.png"])
def test_folder_with_the_users_own_files_is_not_overwritten(tmp_path, images, name):
    path = tmp_path / "project" / name
    path.parent.mkdir(parents=True)
    path.write_text("mine")
    with pytest.raises(InputError, match="would overwrite"):
        make_workspace(tmp_path / "project", images)
    assert path.read_text() == "mine"


def test_existing_project_keeps_its_history_and_ignore_rules(tmp_path, images):
    project = tmp_path / "project"
    project.mkdir()
    (project / ".gitignore").write_text("secret")
    git.start(project, [".gitignore"])
    head = pygit2.Repository(str(project)).head.target
    make_workspace(project, images)
    repository = pygit2.Repository(str(project))
    assert repository.head.target == head
    assert repository.path_is_ignored("secret")
    assert repository.path_is_ignored("snapshot/images")


def test_workspace_cannot_be_inside_the_images(images):
    with pytest.raises(InputError, match="inside the images"):
        make_workspace(images / "ws", images)


def test_path_that_libraries_would_misread_is_refused(tmp_path, images):
    with pytest.raises(InputError, match="none of"):
        make_workspace(tmp_path / "run [1]", images)


def test_later_format_is_refused(workspace):
    workspace.format_file.write_text("99\n")
    with pytest.raises(InputError, match="Upgrade Sightmill"):
        Workspace.open(workspace.root)


def test_first_data_brings_a_preset_but_keeps_edits_and_later_data_does_not(tmp_path):
    workspace = prepare(tmp_path / "ws", None, {"train.batch_size": 6})
    prepare(workspace.root, str(write_classes(tmp_path / "first", 3, size=(40, 48))), {})
    prepare(workspace.root, str(write_classes(tmp_path / "second", 3, size=(20, 20))), {})
    params = params_file.load(workspace.params)
    assert params.image.height == 40
    assert params.image.width == 48
    assert params.train.batch_size == 6
    assert params.data.path == str(tmp_path / "second")


def test_default_that_a_release_changes_is_not_taken_for_the_users_edit(tmp_path, monkeypatch):
    workspace = prepare(tmp_path / "ws", None, {})
    changed = params_file.defaults() | {"train.epochs": 3}
    monkeypatch.setattr(params_file, "defaults", lambda: changed)
    prepare(workspace.root, str(write_classes(tmp_path / "images", 3)), {})
    assert params_file.load(workspace.params).train.epochs == 40
    assert params_file.load(prepare(tmp_path / "new", None, {}).params).train.epochs == 3


def test_param_edited_during_a_stage_fails_it(workspace, monkeypatch):
    real = ingest.run
    monkeypatch.setattr(ingest, "run", lambda *given: (real(*given), set_params(workspace, {"train.seed": 9})))
    with pytest.raises(InputError, match=r"train\.seed has changed"):
        run_stage("ingest", workspace)


def test_param_edited_between_stages_stops_the_next(workspace):
    run_stage("ingest", workspace)
    set_params(workspace, {"image.height": 24})
    with pytest.raises(InputError, match=r"image\.height has changed"):
        run_stage("convert", workspace)


def test_tag_holds_the_files_as_they_are_and_leaves_the_branch_alone(workspace):
    repository = pygit2.Repository(str(workspace.root))
    head = repository.head.target
    set_params(workspace, {"train.seed": 7})
    names = [git.tag_files(workspace.root, ["params.yaml"], "m/v1", f"Version\n\n{run}") for run in "aab"]
    assert names == ["m/v1", "m/v1", "m/v1.2"]
    assert b"seed: 7" in repository.revparse_single("m/v1:params.yaml").data
    assert repository.head.target == head
    assert repository.status() == {"params.yaml": pygit2.enums.FileStatus.WT_MODIFIED}


@pytest.mark.parametrize("length", [0, 17, 30])
def test_files_that_dvc_left_half_written_are_repaired(workspace, length):
    whole, claims = b"schema: '2.0'\nstages:\n  a:\n    cmd: b\n", workspace.root / ".dvc/tmp/rwlock"
    workspace.dvc_lock.write_bytes(whole)
    with pytest.raises(OSError), dvc_internals.lockfile_backup(workspace):
        workspace.dvc_lock.write_bytes(whole[:length])
        storage.write_bytes(claims, b"")
        raise OSError
    dvc_internals.repair(workspace)
    assert workspace.dvc_lock.read_bytes() == whole
    assert not claims.exists()


def test_image_keeps_its_split_when_an_older_ledger_is_checked_out(workspace):
    ledger.extend(workspace.ledger, {"old": "train"})
    ledger.extend(workspace.accepted_ledger, {"old": "val", "new": "test"})
    run_stages(workspace, last="ingest")
    assert ledger.read(workspace.ledger) == {"old": "train", "new": "test"}


def test_names_do_not_become_spreadsheet_formulas():
    stream = io.StringIO()
    tables.write_rows(stream, ["name"], [["=1+1"], ["@a"], ["-2+3"], ["-2"], ["a=b"], [-0.5]])
    assert stream.getvalue().split() == ["name", "'=1+1", "'@a", "'-2+3", "-2", "a=b", "-0.5"]


def test_claims_that_dvc_is_rewriting_are_left_alone(workspace):
    (claims := workspace.root / ".dvc/tmp/rwlock").parent.mkdir(exist_ok=True)
    with ThreadPoolExecutor() as pool, make_lock(f"{claims}.lock"), claims.open("w") as rewriting:
        repairing = pool.submit(dvc_internals.repair, workspace)
        wait([repairing], 0.2)
        rewriting.write('{"write": {}}')
    repairing.result()
    assert claims.read_text() == '{"write": {}}'


def test_setting_that_params_yaml_has_lost_is_named(workspace, capsys):
    set_params(workspace, {"train.epochs": 7})
    workspace.params.write_text(workspace.params.read_text().partition("\ntrain:")[0])
    prepare(workspace.root, None, {"image.height": 24})
    said = "".join(capsys.readouterr())
    assert "params.yaml lacks train.epochs, which was 7. It is now" in said
    assert "image.height" not in said
