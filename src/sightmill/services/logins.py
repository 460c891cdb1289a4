"""The login of the servers that Sightmill starts, and how their clients come by it."""

import os
import shlex
from collections.abc import Iterator, Mapping
from contextlib import contextmanager

from dotenv import dotenv_values

from sightmill.core import InputError, private
from sightmill.core.login import Login
from sightmill.services import env_file
from sightmill.services.users_prefect import API_VARIABLE, LOGIN_VARIABLE, SERVER_LOGIN_VARIABLE
from sightmill.workspace.layout import TEMPLATE, Workspace

HINT = "Open the link that `sightmill up` gave. It is also in the workspace's .sightmill/logins/up.txt."
MLFLOW_SECRET_VARIABLE = "SIGHTMILL_MLFLOW_SECRET"
LINKS, SETTINGS = "up.txt", "up.env"
_MLFLOW_OPTIONS = "MLFLOW_UVICORN_OPTS"


def login_from(settings: Mapping[str, str]) -> Login:
    """The one that the user chose, or else a new one.

    New at every start, because an open page goes on sending the last to whoever takes the port while it is free.
    """
    if SERVER_LOGIN_VARIABLE not in settings:
        return Login(private.new_secret(), HINT)
    user, _, secret = settings[SERVER_LOGIN_VARIABLE].partition(":")
    if not (user and secret):
        raise InputError(f"{SERVER_LOGIN_VARIABLE} must be USER:PASSWORD. Unset it to have Sightmill make a login.")
    return Login(secret, HINT, user)


def for_clients(api: str, login: Login) -> dict[str, str]:
    return {API_VARIABLE: api, LOGIN_VARIABLE: f"{login.user}:{login.secret}"}


def for_prefect(settings: dict[str, str]) -> dict[str, str]:
    """The server's settings, given its clients'."""
    return settings | {SERVER_LOGIN_VARIABLE: settings[LOGIN_VARIABLE]}


def for_mlflow(workspace: Workspace, login: Login) -> dict[str, str]:
    """They hold even if mlflow/server.env has been edited, or restored from an earlier release's tag."""
    own = os.environ.get(_MLFLOW_OPTIONS) or dotenv_values(workspace.server_settings).get(_MLFLOW_OPTIONS) or ""
    options = f"{own} {dotenv_values(TEMPLATE / 'server.env')[_MLFLOW_OPTIONS]}"
    return {_MLFLOW_OPTIONS: options, MLFLOW_SECRET_VARIABLE: login.secret}


@contextmanager
def offered(workspace: Workspace, settings: dict[str, str]) -> Iterator[bool]:
    """Give the user's other commands the address and login of `up`'s Prefect server. Yields whether .env has them."""
    try:
        env_file.withdraw(workspace)
        if settings:
            lines = (f"export {name}={shlex.quote(value)}" for name, value in settings.items())
            private.keep(workspace.logins / SETTINGS, "\n".join(lines))
        else:
            (workspace.logins / SETTINGS).unlink(missing_ok=True)
        yield bool(settings) and env_file.add(workspace, settings)
    finally:
        env_file.withdraw(workspace)
        for name in (SETTINGS, LINKS):
            (workspace.logins / name).unlink(missing_ok=True)


def on_offer(workspace: Workspace) -> dict[str, str]:
    """Ask only while `up` is running. Empty if it uses the user's own Prefect server."""
    words = shlex.split(path.read_text()) if (path := workspace.logins / SETTINGS).is_file() else []
    return dict(word.split("=", 1) for word in words[1::2])
