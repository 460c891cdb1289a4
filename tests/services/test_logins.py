"""Where the servers' secret is put, and whose Prefect server is used."""

import httpx
import psutil
import pygit2
import pytest
from dotenv import dotenv_values
from prefect.settings import get_current_settings
from support import git

from sightmill.core import InputError
from sightmill.services import env_file, logins, users_prefect
from sightmill.services.servers import prefect_server
from sightmill.workspace import upgrade

SETTINGS = {"PREFECT_API_URL": "http://127.0.0.1:1/api", "PREFECT_API_AUTH_STRING": "a:it's #1\\"}


def test_users_lines_are_kept_and_git_ignores_the_file_with_any_gitignore(workspace):
    (path := workspace.root / ".env").write_bytes(b"# caf\xc3\xa9\r\nOWN=1")
    (workspace.root / ".gitignore").unlink()
    # As an `up` that was killed leaves it.
    env_file.add(workspace, {"PREFECT_API_URL": "stale"})
    assert users_prefect.settings(workspace) == {}
    with logins.offered(workspace, SETTINGS) as is_in_file:
        assert is_in_file
        assert dotenv_values(path) == {"OWN": "1"} | SETTINGS
        assert logins.on_offer(workspace) == SETTINGS
        assert not [name for name in pygit2.Repository(str(workspace.root)).status() if name.endswith(".env")]
    assert path.read_bytes() == b"# caf\xc3\xa9\r\nOWN=1\n"
    assert logins.on_offer(workspace) == {}


@pytest.mark.parametrize("kind", ["tracked", "link", "unignored"])
def test_secret_stays_out_of_an_env_file_that_others_may_get(workspace, tmp_path, kind):
    if kind == "link":
        (workspace.root / ".env").symlink_to(tmp_path / "shared")
    (path := workspace.root / ".env").write_text("OWN=1\n")
    if kind == "tracked":
        git("add", "--force", ".env", cwd=workspace.root)
    if kind == "unignored":
        (workspace.root / ".gitignore").write_text("!.env\n")
    with logins.offered(workspace, SETTINGS) as is_in_file:
        assert not is_in_file
        assert path.read_text() == "OWN=1\n"


def test_users_server_is_that_of_the_environment_then_env_file_then_profile(workspace, tmp_path, monkeypatch):
    def address():
        return users_prefect.settings(workspace).get("PREFECT_API_URL")

    monkeypatch.setenv("PREFECT_HOME", str(tmp_path))
    profiles = 'active = "a"\n[profiles.a]\nPREFECT_API_URL = "a"\n[profiles.b]\nPREFECT_API_URL = "b"\n'
    (tmp_path / "profiles.toml").write_text(profiles)
    assert address() == "a"
    monkeypatch.setenv("PREFECT_PROFILE", "b")
    assert address() == "b"
    (workspace.root / ".env").write_text("PREFECT_API_URL=c")
    assert address() == "c"
    monkeypatch.setenv("PREFECT_API_URL", "d")
    assert address() == "d"
    (tmp_path / "profiles.toml").write_text("[cut")
    with pytest.raises(InputError, match="cannot be read"):
        address()


def test_upgrade_gives_mlflow_a_login_and_keeps_the_users_options(workspace):
    workspace.server_settings.write_text("MLFLOW_UVICORN_OPTS='--log-level debug'")
    (ignored := workspace.root / ".gitignore").write_text("own")
    assert "mlflow_login" in logins.for_mlflow(workspace, logins.login_from({}))["MLFLOW_UVICORN_OPTS"]
    for _ in range(2):
        upgrade.MIGRATIONS[6](workspace)
    options = dotenv_values(workspace.server_settings)["MLFLOW_UVICORN_OPTS"]
    assert options == "--log-level debug --http sightmill.services.mlflow_login:Connection"
    assert [line for line in ignored.read_text().splitlines() if not line.startswith("#")] == ["own", "/.env"]


def test_temporary_server_starts_no_run_without_its_secret(workspace, empty_prefect):
    with prefect_server(empty_prefect(workspace)):
        api = get_current_settings().api
        login = tuple(api.auth_string.get_secret_value().split(":"))
        with httpx.Client(base_url=api.url, trust_env=False, timeout=60) as client:
            run = {"flow_id": client.post("/flows/", json={"name": "a"}, auth=login).json()["id"]}
            assert [client.post("/flow_runs/", json=run, auth=auth).status_code for auth in (None, login)] == [401, 201]
        assert login[1] not in str([child.cmdline() for child in psutil.Process().children()])
