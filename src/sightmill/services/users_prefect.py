"""The user's own Prefect settings.

They are read without Prefect, which takes seconds to import, and which would read the .env of the current folder.
"""

import os
import tomllib
from pathlib import Path

from sightmill.core import InputError, secrets
from sightmill.services import env_file
from sightmill.workspace.layout import Workspace

API_VARIABLE = "PREFECT_API_URL"
LOGIN_VARIABLE = "PREFECT_API_AUTH_STRING"
KEY_VARIABLE = "PREFECT_API_KEY"
SERVER_LOGIN_VARIABLE = "PREFECT_SERVER_API_AUTH_STRING"


def settings(workspace: Workspace) -> dict[str, str]:
    """Those that name a server and its login. The environment comes first, then .env, then the active profile."""
    given = env_file.users_settings(workspace) | {name: value for name, value in os.environ.items() if value}
    found = _profile(given) | given
    names = (API_VARIABLE, LOGIN_VARIABLE, KEY_VARIABLE, SERVER_LOGIN_VARIABLE)
    moved = {name: value for name, value in secrets.logins_moved(found).items() if name.startswith("PREFECT")}
    return {name: found[name] for name in names if found.get(name)} | moved


def is_same(given: str, api: str) -> bool:
    """Whether an address that the user gave is this one on loopback."""
    return given.rstrip("/").replace("//localhost:", "//127.0.0.1:") == api


def _profile(given: dict[str, str]) -> dict[str, str]:
    name = given.get("PREFECT_PROFILES_PATH") or f"{given.get('PREFECT_HOME', '~/.prefect')}/profiles.toml"
    # A service's account may have no home, or one that it cannot enter.
    if not os.access(path := Path(os.path.expanduser(name)), os.R_OK):  # noqa: PTH111
        return {}
    try:
        document = tomllib.loads(path.read_text())
        profile = document.get("profiles", {}).get(given.get("PREFECT_PROFILE") or document.get("active"), {})
        return {name: str(value) for name, value in profile.items()}
    except (OSError, ValueError, AttributeError, TypeError):
        raise InputError(f"Prefect's profiles in {path} cannot be read. Correct the file, or delete it.") from None
