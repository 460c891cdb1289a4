"""`push` and `clone`, for one person who loses a disk and for a team."""

import os
import shutil

import pytest
from support import command, copy_workspace, git, make_workspace, set_params, verdict, write_classes
from team import label, share, train

from sightmill.api import versions
from sightmill.core import Failure, InputError
from sightmill.registry import champions
from sightmill.review import labels_csv
from sightmill.workspace import dvc, dvc_internals
from sightmill.workspace.backup import branch, files, merging, reminder
from sightmill.workspace.layout import Workspace
from sightmill.workspace.source import journal_of
from sightmill.workspace.versions.models import open_store
from sightmill.workspace.versions.tags import Tags

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def _history(built_once, empty_store):
    """Two versions, a rollback, and a label from before the second and one from after it."""

    def build(folder):
        write_classes(folder / "images/train", 10)
        write_classes(folder / "images/test", 20, prefix="t")
        train(workspace := empty_store(make_workspace(folder / "ws", folder / "images")), 1)
        (folder / "images/train/red/0.png").unlink()
        label(workspace, folder / "loose", "before.png", "red")
        train(workspace, 2)
        versions.promote(workspace, "1")
        label(workspace, folder / "loose", "after.png", "blue")

    return built_once("history", build)


@pytest.fixture
def first(_history, tmp_path):
    return copy_workspace(_history / "ws", tmp_path / "ws")


def cloned(address, folder):
    versions.clone(address, folder)
    return Workspace.open(folder)


def decided(workspace):
    return sorted(decision.name.rpartition("/")[2] for decision in journal_of(workspace).standing([]).values())


def all_about(workspace):
    store = open_store(workspace)
    models = {
        number: {file.name: dvc.md5(file) for file in store.export_of(number).rglob("*") if file.is_file()}
        for number in store.model_versions()
    }
    rows = str(labels_csv.rows(workspace)).replace(str(workspace.root), "")
    return versions.list_versions(workspace), models, rows, workspace.params.read_text()


def has_first_images(workspace):
    git("checkout", "classifier/v1", "--", "dvc.lock", cwd=workspace.root)
    command("dvc", "checkout", "--force", "snapshot/images", "snapshot/index.json", cwd=workspace.root)
    return (workspace.images / "train/red/0.png").is_file()


def test_a_lost_workspace_comes_back_whole_though_gc_ran_before_its_only_push(first, tmp_path):
    origin, before = share(first, tmp_path), all_about(first)
    command("dvc", "gc", "--workspace", "--force", cwd=first.root)
    assert origin in versions.push(first)
    shutil.rmtree(first.root)
    first = Workspace.at(tmp_path / "again")

    (store := tmp_path / "store").rename(away := tmp_path / "away")
    with pytest.raises(InputError, match=r"lacks this backup.*The same command then goes on"):
        versions.clone(origin, first.root)
    assert not first.exists()
    shutil.rmtree(store, ignore_errors=True)
    away.rename(store)
    assert all_about(cloned(origin, first.root)) == before

    train(first, 3)
    assert [verdict(first)[key] for key in ("version", "outcome")] == [3, "needs approval"]
    assert verdict(first)["comparison"]["version"] == 1
    assert has_first_images(first)


def test_two_clones_that_both_label_and_train_lose_nothing_and_agree(first, tmp_path):
    versions.promote(first, "2")
    origin = share(first, tmp_path)
    versions.push(first)
    second = cloned(origin, tmp_path / "second")
    for workspace, name, temperature in ((first, "ours.png", 3), (second, "theirs.png", 4)):
        label(workspace, tmp_path / "loose", name, "green")
        train(workspace, temperature)
    assert [(verdict(each)["version"], verdict(each)["outcome"]) for each in (first, second)] == [
        (3, "promoted"),
        (4, "promoted"),
    ]
    versions.push(first)
    versions.push(second)
    # It was never compared with the version that the team now has in service.
    assert [(v.version, v.verdict) for v in versions.list_versions(second)][2:] == [(3, "promoted"), (4, None)]
    assert open_store(second).champion() == 3
    train(second, 4)
    assert verdict(second)["comparison"]["version"] == 3

    versions.push(second)
    merging.pull(first, "classifier")
    assert decided(first) == decided(second) == ["after.png", "before.png", "ours.png", "theirs.png"]
    assert all_about(first)[:2] == all_about(second)[:2]
    assert Tags(first.root, "classifier").champion().version == open_store(first).champion()

    # A rollback outranks what the gate did elsewhere meanwhile, and brings back a model that was pruned there.
    versions.promote(second, "1")
    train(first, 5)
    store = open_store(first)
    shutil.rmtree(store.model_folder(version := store.find(1)))
    store.tag(version, pruned="true")
    for workspace in (first, second, first):
        versions.push(workspace)
    assert [open_store(each).champion() for each in (first, second)] == [1, 1]
    assert champions.last_rollback(store)[1] == 1
    assert store.load(1).classes


def test_a_clone_that_only_labels_keeps_the_later_params_and_an_overtaken_push_tries_again(
    first, tmp_path, monkeypatch
):
    origin = share(first, tmp_path)
    versions.push(first)
    second, push = cloned(origin, tmp_path / "second"), branch.Remote.push
    label(second, tmp_path / "loose", "theirs.png", "green")
    set_params(first, {"train.seed": 7})

    def overtaken(*arguments, **options):
        monkeypatch.setattr(branch.Remote, "push", push)
        versions.push(first)
        push(*arguments, **options)

    monkeypatch.setattr(branch.Remote, "push", overtaken)
    versions.push(second)
    third = cloned(origin, tmp_path / "third")
    assert third.params.read_text() == first.params.read_text()
    assert "theirs.png" in decided(third)

    (tmp_path / "origin.git").rename(tmp_path / "unreachable")
    with pytest.raises(Failure, match="gets its number only in step with the other clones"):
        train(third, 3)
    assert list(open_store(third).model_versions()) == [1, 2]


@pytest.mark.parametrize("remembers", [True, False])
def test_a_promotion_outlasts_the_loss_of_the_dvc_remote(first, tmp_path, remembers):
    origin = share(first, tmp_path)
    versions.push(first)
    second = cloned(origin, tmp_path / "second")
    versions.promote(first, "2")
    versions.push(first)
    shutil.rmtree(tmp_path / "store")
    (tmp_path / "store/files").mkdir(parents=True)
    if not remembers:
        shutil.rmtree(second.merged)
    with pytest.raises(InputError, match="Push from that one first"):
        versions.push(second)
    for workspace in (first, second, first):
        versions.push(workspace)
    assert [open_store(each).champion() for each in (first, second)] == [2, 2]


def test_with_no_git_remote_it_comes_back_from_the_bundle_or_is_shared_from_its_folder(first, tmp_path):
    (first.root / ".dvc/config.local").write_text("[core]\nremote = s\n['remote \"s\"']\nurl = ../../store\n")
    said = versions.push(first)
    [bundle] = tmp_path.glob("store/sightmill/*.bundle")
    assert f"sightmill clone {bundle} DIR" in said
    assert versions.clone(str(bundle), tmp_path / "far/away") == versions.list_versions(first)

    label(second := cloned(str(first.root), tmp_path / "second"), tmp_path / "loose", "theirs.png", "green")
    versions.push(second)
    versions.push(first)
    assert "theirs.png" in decided(first)
    with pytest.raises(InputError, match="is not empty"):
        versions.clone(str(first.root), second.root)


def test_gc_is_undone_and_only_deleting_a_tag_gives_its_images_up(first):
    command("dvc", "gc", "--workspace", "--force", cwd=first.root)
    kept = len(list(first.originals.glob("*/*")))
    versions.prune(first, dry_run=False)
    assert len(list(first.originals.glob("*/*"))) == kept
    assert has_first_images(first)
    git("tag", "--delete", "classifier/v1", cwd=first.root)
    versions.prune(first, dry_run=False)
    dvc_internals.protect_originals(first)
    # The image, and the version's list of images, index and ledger.
    assert len(list(first.originals.glob("*/*"))) == kept - 4


def test_another_workspaces_repository_and_a_list_that_leads_outside_are_refused(first, images, tmp_path):
    other = make_workspace(tmp_path / "other", images, {"train.seed": 1})
    git("remote", "add", "origin", share(first, tmp_path), cwd=other.root)
    versions.push(first)
    with pytest.raises(InputError, match="backup of another workspace"):
        branch.Remote(other.root)
    for name in ("../x", "/x", ".git/hooks/pre-push", "a//b"):
        with pytest.raises(InputError, match="no part of a workspace"):
            files.place(tmp_path, name)


def test_reminder_comes_once_a_week(first):
    assert reminder.due(first, "") is None
    os.utime(first.reminded, (0, 0))
    assert "nothing is backed up" in reminder.due(first, "")
    assert reminder.due(first, "") is None
