"""What a team's machine or repository may already have."""

import getpass
import os

import pygit2
import pytest
from support import git, make_workspace

from sightmill.core import InputError, ports, storage
from sightmill.core.git import tag_files
from sightmill.core.workspace import TRACKED_FILES
from sightmill.operations.setup import prepare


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
