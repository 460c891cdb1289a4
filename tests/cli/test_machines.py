"""What a team's machine or repository may already have."""

import getpass
import os
import threading

import pygit2
import pytest
from support import git, make_workspace

from sightmill.core import InputError, ports, storage
from sightmill.registry import live
from sightmill.workspace.git import tag_files
from sightmill.workspace.layout import TRACKED_FILES
from sightmill.workspace.setup import prepare
from sightmill.workspace.versions.models import open_store


def test_users_tag_with_the_models_name_does_not_block_a_versions(workspace):
    git("tag", "classifier", cwd=workspace.root)
    assert [tag_files(workspace.root, TRACKED_FILES, "classifier/v1", "Version 1") for _ in "12"] == [
        "classifier-v1"
    ] * 2


@pytest.mark.parametrize(
    ("given", "hosts"),
    [
        ({"no_proxy": "nas"}, None),
        ({"HTTPS_PROXY": "any"}, "127.0.0.1,localhost"),
        ({"http_proxy": "any", "NO_PROXY": "nas, localhost"}, "nas,localhost,127.0.0.1"),
        ({"http_proxy": "any", "no_proxy": "*"}, "*"),
    ],
)
def test_loopback_is_added_to_the_hosts_that_bypass_a_proxy(given, hosts):
    assert ports.proxy_bypass(given) == ({"no_proxy": hosts, "NO_PROXY": hosts} if hosts else {})


def test_stand_in_identity_goes_when_the_user_has_their_own(no_identity, images, tmp_path):
    def author():
        return pygit2.Repository(str(make_workspace(tmp_path / "ws", images).root)).default_signature.name

    assert author() == getpass.getuser()
    no_identity.write_text("[user]\nname = Ana\nemail = ana@example.com\n")
    assert author() == "Ana"


def test_workspace_of_another_owner_names_the_git_setting(no_identity, workspace):
    if os.geteuid():
        pytest.skip("only root can give a folder away")
    os.chown(workspace.root, 65534, 65534)
    with pytest.raises(InputError, match=f"another user.*safe.directory {workspace.root}`"):
        prepare(workspace.root, None, {})
    no_identity.write_text(f"[safe]\ndirectory = {workspace.root}\n")
    assert prepare(workspace.root, None, {}) == workspace


def test_stale_git_lock_is_named(workspace):
    storage.write_bytes(lock := workspace.root / ".git/refs/tags/classifier/v1.lock", b"")
    with pytest.raises(InputError, match=f"{lock} is in the way.*delete it"):
        tag_files(workspace.root, TRACKED_FILES, "classifier/v1", "Version 1")


def test_brace_in_a_workspaces_path_is_refused_even_after_a_move(workspace, tmp_path):
    for folder in (tmp_path / "{new}", workspace.root.rename(tmp_path / "{moved}")):
        with pytest.raises(InputError, match=r"would read the \{"):
            prepare(folder, None, {})


def test_loopback_is_added_to_the_list_that_grpc_reads_instead():
    assert (
        ports.proxy_bypass({"https_proxy": "any", "no_grpc_proxy": "nas"})["no_grpc_proxy"] == "nas,127.0.0.1,localhost"
    )


def test_training_does_not_wait_for_an_mlflow_server_that_hangs(workspace, mock_server, monkeypatch, capsys):
    released, answered = threading.Event(), threading.Event()

    def hang(_):
        released.wait(60)
        answered.set()
        return 400, {}, b"{}"

    monkeypatch.setenv("MLFLOW_TRACKING_URI", mock_server(hang))
    monkeypatch.setattr(live, "_SECONDS_FOR_SERVER", 0.1)
    store = open_store(workspace)
    live.LiveRun(lambda: store, lambda store: store.client.get_run("any")).close()
    assert not answered.is_set()
    released.set()
    assert "MLflow cannot be written to now" in capsys.readouterr().err
