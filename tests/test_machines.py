"""What a team's machine or repository may already have."""

import threading

import pytest
from support import git

from sightmill.core import ports
from sightmill.core.git import tag_files
from sightmill.core.workspace import TRACKED_FILES
from sightmill.registry import live
from sightmill.stages.store import open_store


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
