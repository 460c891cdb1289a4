"""Take passwords and tokens out of text that is shown, logged or committed."""

import json
import re
from base64 import b64encode
from collections.abc import Iterable, Mapping
from urllib.parse import unquote

_PASSWORD = re.compile(r"(://[^/\s:@]*):[^/\s]*@")
_LOGIN = re.compile(r"(https?://)([^/\s:@]*):([^/\s]*)@(.*)", re.IGNORECASE)
_ADDRESS = re.compile(r"(\w+://)(?:[^/\s]*@)?([^/\s?#'\"]+)[^\s'\"]*")
# The options of DVC's remotes that hold one, such as secret_access_key and sas_token.
_CREDENTIAL = re.compile(
    r"^[ \t]*(?!ask_)\w*(password|passphrase|secret|token|_key|_key_id|connection_string)[ \t]*=.*\n?",
    re.MULTILINE | re.IGNORECASE,
)


def without_passwords(text: str) -> str:
    """Those of the addresses in it."""
    return _PASSWORD.sub(r"\1@", text)


def hosts_only(text: str) -> str:
    """A webhook's whole address is its secret."""
    return _ADDRESS.sub(r"\1\2", text)


def without_credentials(config: str) -> str:
    """For a DVC config file."""
    return without_passwords(_CREDENTIAL.sub("", config))


def public_settings(settings: Mapping[str, object]) -> dict[str, str]:
    """Those of a DVC remote that are no credentials."""
    kept = (key for key in settings if not _CREDENTIAL.match(f"{key}="))
    return {key: without_passwords(str(settings[key])) for key in kept}


def without_values(text: str, values: Iterable[str]) -> str:
    for value in sorted(filter(None, values), key=len, reverse=True):
        text = text.replace(value, "***")
    return text


def logins_moved(variables: Mapping[str, str]) -> dict[str, str]:
    """The variables that move a login out of a server's address, which the libraries print, and into their settings."""
    moved = {}
    # MLflow's settings cannot hold a login that lacks either part.
    if (found := _LOGIN.fullmatch(variables.get("MLFLOW_TRACKING_URI", ""))) and found[2] and found[3]:
        moved["MLFLOW_TRACKING_URI"] = found[1] + found[4]
        moved["MLFLOW_TRACKING_USERNAME"], moved["MLFLOW_TRACKING_PASSWORD"] = unquote(found[2]), unquote(found[3])
    if found := _LOGIN.fullmatch(variables.get("PREFECT_API_URL", "")):
        login = f"{unquote(found[2])}:{unquote(found[3])}"
        moved["PREFECT_API_URL"] = found[1] + found[4]
        moved["PREFECT_API_AUTH_STRING"] = variables.get("PREFECT_API_AUTH_STRING") or login
        # A reverse proxy wants it on WebSockets too, where Prefect sends that setting only after connecting.
        headers = json.loads(variables.get("PREFECT_CLIENT_CUSTOM_HEADERS") or "{}")
        headers["Authorization"] = f"Basic {b64encode(login.encode()).decode()}"
        moved["PREFECT_CLIENT_CUSTOM_HEADERS"] = json.dumps(headers)
    return moved
