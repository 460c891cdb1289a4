"""Uvicorn, with limits on the clients that keep it waiting. Of itself it times only the pause after an answer."""

import asyncio
import resource
import socket
import time
from collections import OrderedDict
from functools import partial
from typing import Any, cast

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT
from uvicorn.protocols.http.h11_impl import H11Protocol

MOST_CONNECTIONS = 1000
# Longer than proxies keep an idle connection, so that none is closed just as they use it.
PATIENCE_SECONDS = 75
_PATIENCE_WHEN_STOPPING = 2
# Data buys time at this rate, so that a trickle does not hold a connection for ever.
_SLOWEST_BYTES_A_SECOND = 1000
# asyncio accepts this many at a stroke, before any can be closed to make room.
_ACCEPTED_AT_ONCE = 16
_BACKLOG = 4096
# For those, and for the store, the log and a model that is being loaded.
_SPARE_FILES = 200


class _Connection(H11Protocol):
    def __init__(self, server: "Server", **options: Any) -> None:
        super().__init__(**options)
        self._owner, self._idle = server, True
        self.renew()

    def renew(self) -> None:
        self.expiry = time.monotonic() + self._owner.patience

    def awaits_client(self) -> bool:
        """To send a request, or the rest of one, or to read an answer."""
        cycle = self.cycle
        return cycle is None or cycle.more_body or cycle.response_complete or self.flow.write_paused

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # Just enough for uvicorn to pause after one read. asyncio would take four times that from every client.
        transport.max_size = HIGH_WATER_LIMIT + 1024  # type: ignore[attr-defined]
        self._owner.admit(self)

    def connection_lost(self, exc: Exception | None) -> None:
        self._owner.open.pop(self, None)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        # A request has the whole time, however long the connection had been idle.
        if self._idle:
            self._idle = False
            self.renew()
        self.expiry = min(self.expiry + len(data) / _SLOWEST_BYTES_A_SECOND, time.monotonic() + self._owner.patience)
        self._owner.open.move_to_end(self)
        super().data_received(data)

    def on_response_complete(self) -> None:
        self._idle = True
        self.renew()
        if self in self._owner.open:
            self._owner.open.move_to_end(self)
        super().on_response_complete()


class Server(uvicorn.Server):
    def __init__(self, app: ASGIApp) -> None:
        protocol = cast(type[asyncio.Protocol], partial(_Connection, self))
        super().__init__(
            uvicorn.Config(
                app,
                http=protocol,
                loop="asyncio",
                ws="none",
                access_log=False,
                backlog=_ACCEPTED_AT_ONCE,
                timeout_keep_alive=PATIENCE_SECONDS,
            )
        )
        # The one that was heard from last is last.
        self.open: OrderedDict[_Connection, None] = OrderedDict()
        self.patience: float = PATIENCE_SECONDS
        # Each may have a file for its upload, besides its socket.
        self.most = max(1, min(MOST_CONNECTIONS, (_raise_file_limit() - _SPARE_FILES) // 2))

    def admit(self, connection: _Connection) -> None:
        """When it is full, the client that has been silent longest gives way, so a health check always gets in."""
        self.open[connection] = None
        if len(self.open) > self.most:
            self._drop(next(filter(_Connection.awaits_client, self.open)))

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # asyncio takes one number for both.
        for listener in sockets or []:
            listener.listen(_BACKLOG)
        self._sweeper = asyncio.create_task(self._sweep())

    async def _sweep(self) -> None:
        while True:
            await asyncio.sleep(0.25)
            if self.should_exit:
                self.patience = min(self.patience, _PATIENCE_WHEN_STOPPING)
            now = time.monotonic()
            for connection in list(self.open):
                connection.expiry = min(connection.expiry, now + self.patience)
                if not connection.awaits_client():
                    connection.renew()
                elif connection.expiry < now:
                    self._drop(connection)

    def _drop(self, connection: _Connection) -> None:
        self.open.pop(connection, None)
        connection.transport.abort()


def _raise_file_limit() -> int:
    """The usual 1,024 is only a default, which a process may raise."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = max(soft, min(hard, 2 * MOST_CONNECTIONS + _SPARE_FILES))
    resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
    return wanted
