"""Close a server to those who lack its secret.

A program sends it as a bearer token, or as the password of HTTP Basic. A browser is given it once, by a link, and then
sends it as Basic too. It is no cookie, since a browser sends a host's cookies to whoever has any of its ports.
Other sites' pages can have a browser send it, so `guard.guarded` must stand in front.
"""

import hashlib
import hmac
import html
import json
from base64 import b64decode, b64encode
from collections.abc import Collection
from dataclasses import dataclass, field
from importlib.resources import files
from urllib.parse import quote, unquote

from starlette.datastructures import Headers
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send
from starlette.websockets import WebSocketClose

USER = "sightmill"
_PATH = "sign-in"
_LONGEST_NAME = 60
_CHALLENGE = {"WWW-Authenticate": 'Basic realm="Sightmill", charset="UTF-8"'}


@dataclass(frozen=True)
class Login:
    secret: str = field(repr=False)
    # Where to find it. Anyone may read this.
    hint: str
    # The name of whoever has it.
    user: str = USER
    # Whether others may come in under names of their own, with a second secret.
    has_guests: bool = False

    def link(self, address: str, route: str = "") -> str:
        """A browser sends nothing after the # to any server. `route` is for a page that keeps its own place there."""
        return f"{address}/{_PATH}#{quote(self.secret, safe='')}{route}"

    def guests_link(self, address: str) -> str:
        return f"{address}/{_PATH}?guest#{self._guests_secret}"

    def name_in(self, authorization: str) -> str | None:
        """None without a right secret, and empty if a guest's name will not do."""
        name, secret = _credentials(authorization)
        if hmac.compare_digest(secret, self.secret.encode()):
            return self.user
        if not (self.has_guests and hmac.compare_digest(secret, self._guests_secret.encode())):
            return None
        name = " ".join(unquote(name).split())
        return name if name.isprintable() and len(name) <= _LONGEST_NAME and name.lower() != self.user.lower() else ""

    @property
    def _guests_secret(self) -> str:
        return hmac.new(self.secret.encode(), b"guests", "sha256").hexdigest()[:40]


def required(app: ASGIApp, login: Login, health: Collection[str] = (), stored_as: str = "") -> ASGIApp:
    """The name of who asks becomes `request.user`. The paths in `health` can be read without it.

    `stored_as` is for a UI that sends the login itself: the key under which it looks in the browser's storage.
    """

    async def answer(scope: Scope, receive: Receive, send: Send) -> None:
        is_read = scope.get("method") in ("GET", "HEAD")
        if scope["type"] == "lifespan" or (is_read and scope["path"] in health):
            return await app(scope, receive, send)
        headers, is_own = Headers(scope=scope), scope["path"] == f"/{_PATH}"
        name = login.name_in(headers.get("authorization", ""))
        reply: ASGIApp
        if name and not is_own:
            scope["user"], reply = name, app
        elif scope["type"] != "http":
            reply = WebSocketClose()
        elif is_read and (is_own or "text/html" in headers.get("accept", "")):
            reply = _page(login, stored_as, scope["path"].count("/") - 1, 200 if is_own else 401)
        elif name:
            reply = Response(status_code=204)
        elif name is None:
            reply = _refusal(f"This server needs a login. {login.hint}", 401, _CHALLENGE)
        else:
            reply = _refusal(f"Give a name of your own, of up to {_LONGEST_NAME} characters.", 403, {})
        await reply(scope, receive, send)

    return answer


def _credentials(authorization: str) -> tuple[str, bytes]:
    scheme, _, value = authorization.partition(" ")
    if scheme.lower() == "bearer":
        return "", value.strip().encode("latin-1")
    try:
        name, _, secret = b64decode(value if scheme.lower() == "basic" else "").partition(b":")
        return name.decode(), secret
    except ValueError:
        return "", b""


def _refusal(message: str, status: int, headers: dict[str, str]) -> Response:
    """In the shape of MLflow's errors, which its clients and Sightmill's pages show."""
    return JSONResponse({"error_code": "UNAUTHENTICATED", "message": message}, status, headers)


def _page(login: Login, stored_as: str, depth: int, status: int) -> Response:
    """With no challenge, which would hide it behind the browser's own dialog."""
    page = files(__package__).joinpath("login.html").read_text()
    script = b64encode(hashlib.sha256(page.partition("<script>")[2].partition("</script>")[0].encode()).digest())
    policy = f"default-src 'none'; script-src 'sha256-{script.decode()}'; style-src 'unsafe-inline'; img-src data:"
    policy += "; connect-src 'self'; form-action 'none'; frame-ancestors 'none'"
    settings = {"hint": login.hint, "user": login.user, "storedAs": stored_as, "check": "../" * depth + _PATH}
    page = page.replace("SETTINGS", html.escape(json.dumps(settings)))
    return HTMLResponse(page, status, {"Content-Security-Policy": policy, "Cache-Control": "no-store"})
