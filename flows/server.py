"""Prefect's server, closed to web pages other than its own UI. Whoever can call its API can run code.

Prefect's own settings are not enough: it checks neither the Host header nor a WebSocket's origin, and it gives a
CSRF token to any page whose name has been pointed at this machine.
"""

import os
from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from sightmill.core.ports import LOOPBACK

ORIGINS_VARIABLE = "PREFECT_SERVER_CORS_ALLOWED_ORIGINS"
_REFUSAL = f"This server answers only its own pages, at {LOOPBACK} or localhost, and those in {ORIGINS_VARIABLE}."


def create_app() -> ASGIApp:
    from prefect.server.api import server

    trusted = os.environ.get(ORIGINS_VARIABLE, "").replace(",", " ").split()
    return guarded(server.create_app(final=True), [origin.rstrip("/") for origin in trusted])


def guarded(app: ASGIApp, trusted: Collection[str]) -> ASGIApp:
    """`trusted` lists other origins, such as a reverse proxy's."""

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or "*" in trusted or _is_allowed(Headers(scope=scope), trusted):
            await app(scope, receive, send)
        else:
            refusal = PlainTextResponse(_REFUSAL, 403) if scope["type"] == "http" else WebSocketClose()
            await refusal(scope, receive, send)

    return answer


def _is_allowed(headers: Headers, trusted: Collection[str]) -> bool:
    host = headers.get("host", "")
    # Any port, since a tunnel may have another.
    if host.partition(":")[0] not in (LOOPBACK, "localhost", *(urlsplit(origin).hostname for origin in trusted)):
        return False
    if origin := headers.get("origin"):
        return origin in (f"http://{host}", *trusted)
    # A browser sends no origin for a link, a frame or a picture. Another site's page may only link here.
    return (
        headers.get("sec-fetch-site") not in ("cross-site", "same-site") or headers.get("sec-fetch-dest") == "document"
    )
