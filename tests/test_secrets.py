import pygit2

from sightmill.core import errors, secrets
from sightmill.core.git import tag_files
from sightmill.core.workspace import TRACKED_FILES
from sightmill.operations import addresses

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
