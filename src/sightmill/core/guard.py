"""Close a server on loopback to web pages other than its own, and to names that were pointed at this machine."""

from collections.abc import Collection
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from sightmill.core.ports import LOOPBACK

_REFUSAL = f"This server answers only its own pages, at {LOOPBACK} or localhost."


def guarded(app: ASGIApp, trusted: Collection[str] = (), refusal: str = _REFUSAL) -> ASGIApp:
    """`trusted` lists other origins, such as a reverse proxy's."""

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or "*" in trusted or _is_allowed(Headers(scope=scope), trusted):
            await app(scope, receive, send)
        else:
            response = PlainTextResponse(refusal, 403) if scope["type"] == "http" else WebSocketClose()
            await response(scope, receive, send)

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
