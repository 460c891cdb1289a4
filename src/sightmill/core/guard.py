"""Close a server to web pages other than its own, and to names that were pointed at this machine."""

import re
import socket
from collections.abc import Collection
from ipaddress import ip_address
from urllib.parse import urlsplit

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

from sightmill.core.ports import LOOPBACK

_REFUSAL = f"This server answers only its own pages, at {LOOPBACK} or localhost."


def guarded(app: ASGIApp, trusted: Collection[str] = (), refusal: str = _REFUSAL, address: str = LOOPBACK) -> ASGIApp:
    """`trusted` lists other origins, such as a reverse proxy's. `address` is the one that the server listens on."""

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan" or "*" in trusted or _is_allowed(Headers(scope=scope), trusted, address):
            await app(scope, receive, send)
        else:
            response = PlainTextResponse(refusal, 403) if scope["type"] == "http" else WebSocketClose()
            await response(scope, receive, send)

    return answer


def _is_allowed(headers: Headers, trusted: Collection[str], address: str) -> bool:
    host, names = headers.get("host", ""), (LOOPBACK, "localhost", address, *(urlsplit(o).hostname for o in trusted))
    # On the network, programs reach it by names that cannot be known here. Only a browser can be misled by one, and
    # it sends an origin with whatever it posts.
    may_have_any_name = not ip_address(address).is_loopback and "origin" not in headers
    # No browser leaves out the host, as a load balancer's health check may.
    if not host:
        return "origin" not in headers
    # Any port, since a tunnel may have another.
    if (name := host.partition(":")[0]) not in names and not may_have_any_name and not _is_own(name, address):
        return False
    if origin := headers.get("origin"):
        return origin in (f"http://{host}", *trusted)
    # A browser sends no origin for a link, a frame or a picture. Another site's page may only link here.
    return (
        headers.get("sec-fetch-site") not in ("cross-site", "same-site") or headers.get("sec-fetch-dest") == "document"
    )


def _is_own(name: str, address: str) -> bool:
    """For a server on the network: an address, or this machine's name. No other site can be served from either."""
    own = socket.gethostname().lower()
    is_direct = bool(re.fullmatch(r"[\d.]+", name)) or name.lower() in (own, f"{own}.local")
    return is_direct and not ip_address(address).is_loopback
