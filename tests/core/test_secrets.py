import json
import os
from base64 import b64encode

import mlflow
import pygit2

from sightmill.core import errors, processes, secrets
from sightmill.services import addresses
from sightmill.workspace.git import tag_files
from sightmill.workspace.layout import TRACKED_FILES

PLANTED = "s3cr@t-w0rd"


def test_credentials_of_a_remote_are_in_no_git_object(workspace):
    options = ("password", "secret_access_key", "sas_token", "account_key", "client_secret", "connection_string")
    with (workspace.root / ".dvc/config").open("a") as config:
        config.write(f"['remote \"store\"']\n    url = ssh://ana:{PLANTED}@nas/photos\n    ask_password = true\n")
        config.writelines(f"    {option} = {PLANTED}\n" for option in options)
    tag_files(workspace.root, TRACKED_FILES, "classifier/v1", "Version 1")
    repository = pygit2.Repository(str(workspace.root))
    assert not any(b"w0rd" in repository[name].read_raw() for name in repository.odb)
    kept = repository.revparse_single("classifier/v1:.dvc/config").data
    assert kept.endswith(b"url = ssh://ana@nas/photos\n    ask_password = true\n")


def test_password_of_a_server_is_in_no_link_or_error(workspace, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", address := f"https://ana:{PLANTED}@mlflow.example/")
    assert addresses.mlflow_ui(workspace) == "https://ana@mlflow.example"
    assert str(errors.explain(OSError(f"{address}api failed"))) == "OSError: https://ana@mlflow.example/api failed"


def test_webhook_is_named_by_its_host_alone():
    said = f"404 for url 'https://ana:{PLANTED}@hooks.example/T0/B1?key=2'"
    assert secrets.hosts_only(said) == "404 for url 'https://hooks.example'"


def test_login_leaves_a_servers_address_and_still_reaches_it(mock_server, monkeypatch):
    sent = []
    address = mock_server(lambda request: sent.append(request.headers["Authorization"]) or (200, {}, b"{}"))
    given = address.replace("//", f"//ana:{PLANTED}%2F@")
    moved = secrets.logins_moved({"MLFLOW_TRACKING_URI": given, "PREFECT_API_URL": f"{given}/api"})
    assert moved["MLFLOW_TRACKING_URI"] == address
    assert moved["PREFECT_API_URL"] == f"{address}/api"
    assert moved["PREFECT_API_AUTH_STRING"] == f"ana:{PLANTED}/"
    assert secrets.logins_moved(moved) == {}
    monkeypatch.setattr(os, "environ", os.environ | moved)
    mlflow.MlflowClient(address, address).search_experiments()
    login = f"Basic {b64encode(f'ana:{PLANTED}/'.encode()).decode()}"
    assert {*sent, json.loads(moved["PREFECT_CLIENT_CUSTOM_HEADERS"])["Authorization"]} == {login}


def test_password_of_a_database_is_in_no_traceback(capsys):
    assert processes.exit_status(lambda: int(f"postgresql://ana:{PLANTED}@db/mlflow")) == 1
    assert "w0rd" not in capsys.readouterr().err
