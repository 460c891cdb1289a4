"""Put a login in front of MLflow's server, whether `up` starts it or the user does.

Its command can be given another application only as an argument. It takes uvicorn's options from the environment,
so mlflow/server.env names this module's class there. It always runs in the workspace.
"""

import asyncio
import os
from functools import cache
from pathlib import Path

from starlette.types import Receive, Scope, Send
from uvicorn.protocols.http.h11_impl import H11Protocol

from sightmill.core import private
from sightmill.core.guard import guarded
from sightmill.core.login import Login, required
from sightmill.core.ports import LOOPBACK
from sightmill.services.logins import HINT, MLFLOW_SECRET_VARIABLE
from sightmill.workspace.layout import Workspace

_ORIGINS_VARIABLE = "MLFLOW_SERVER_CORS_ALLOWED_ORIGINS"
_REFUSAL = f"This server answers only its own pages, at {LOOPBACK} or localhost, and those in {_ORIGINS_VARIABLE}."


class Connection(H11Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        trusted = [origin.rstrip("/") for origin in os.environ.get(_ORIGINS_VARIABLE, "").replace(",", " ").split()]
        # A WebSocket would be handed to the application itself.
        self.ws_protocol_class = None
        app = self.app

        # Whatever can fail is done for each request, since a connection whose set-up fails may still be served.
        async def answer(scope: Scope, receive: Receive, send: Send) -> None:
            address = transport.get_extra_info("sockname")[0]
            await guarded(required(app, _login(), ["/health"]), trusted, _REFUSAL, address)(scope, receive, send)

        self.app = answer
        super().connection_made(transport)


@cache
def _login() -> Login:
    if secret := os.environ.get(MLFLOW_SECRET_VARIABLE):
        return Login(secret, HINT)
    path = (workspace := Workspace.at(Path())).logins / "mlflow"
    return Login(private.lasting_secret(path), f"Its secret is in the workspace's {path.relative_to(workspace.root)}.")
