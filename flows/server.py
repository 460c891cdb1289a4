"""Prefect's server, closed to web pages other than its own UI. Whoever can call its API can run code.

Prefect's own settings are not enough: it checks neither the Host header nor a WebSocket's origin, and it gives a
CSRF token to any page whose name has been pointed at this machine.
"""

import os

from starlette.types import ASGIApp

from sightmill.core.ports import LOOPBACK
from sightmill.web.guard import guarded

ORIGINS_VARIABLE = "PREFECT_SERVER_CORS_ALLOWED_ORIGINS"
_REFUSAL = f"This server answers only its own pages, at {LOOPBACK} or localhost, and those in {ORIGINS_VARIABLE}."


def create_app() -> ASGIApp:
    from prefect.server.api import server

    trusted = os.environ.get(ORIGINS_VARIABLE, "").replace(",", " ").split()
    return guarded(server.create_app(final=True), [origin.rstrip("/") for origin in trusted], _REFUSAL)
