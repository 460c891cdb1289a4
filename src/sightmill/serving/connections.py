"""Uvicorn, with limits on the clients that keep it waiting.

Of itself it times only the pause after an answer, and its own limit on connections would refuse a health check too.
"""

import asyncio
import resource
import socket
import time
from operator import attrgetter
from typing import cast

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
# For the connections that asyncio accepts at a stroke, and for the store, the log and a model that is being loaded.
_SPARE_FILES = 200


class _Connection(H11Protocol):
    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        # Just enough for uvicorn to pause after one read. asyncio would take four times that from every client.
        transport.max_size = HIGH_WATER_LIMIT + 1024  # type: ignore[attr-defined]
        self.heard, self._idle, self._stopping = time.monotonic(), True, False
        self._watch()
        # Each may have a file for its upload, besides its socket.
        files, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
        if len(self.connections) > max(1, min(MOST_CONNECTIONS, (files - _SPARE_FILES) // 2)):
            # The client that has been silent longest gives way, so a health check always gets in.
            by_silence = sorted(cast(set[_Connection], self.connections), key=attrgetter("heard"))
            next(filter(_Connection.awaits_client, by_silence)).drop()

    def data_received(self, data: bytes) -> None:
        # A request has the whole time, however long the connection had been idle.
        bought = PATIENCE_SECONDS if self._idle else len(data) / _SLOWEST_BYTES_A_SECOND
        self.heard, self._idle = min(self.heard + bought, time.monotonic()), False
        super().data_received(data)

    def on_response_complete(self) -> None:
        self.heard, self._idle = time.monotonic(), True
        super().on_response_complete()

    def shutdown(self) -> None:
        self._stopping = True
        super().shutdown()

    def awaits_client(self) -> bool:
        """To send a request, or the rest of one, or to read an answer."""
        cycle = self.cycle
        return cycle is None or cycle.more_body or cycle.response_complete or self.flow.write_paused

    def drop(self) -> None:
        self.connections.discard(self)
        self.transport.abort()

    def _watch(self) -> None:
        if not self.awaits_client():
            self.heard = time.monotonic()
        elif time.monotonic() - self.heard > (_PATIENCE_WHEN_STOPPING if self._stopping else PATIENCE_SECONDS):
            self.drop()
        if self in self.connections:
            self.loop.call_later(0.5, self._watch)


class Server(uvicorn.Server):
    def __init__(self, app: ASGIApp) -> None:
        # The usual limit of 1,024 is only a default, which a process may raise.
        soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
        resource.setrlimit(resource.RLIMIT_NOFILE, (max(soft, min(hard, 2 * MOST_CONNECTIONS + _SPARE_FILES)), hard))
        super().__init__(
            uvicorn.Config(
                app,
                http=_Connection,
                loop="asyncio",
                ws="none",
                access_log=False,
                # asyncio accepts this many at a stroke, before any can be closed to make room.
                backlog=16,
                timeout_keep_alive=PATIENCE_SECONDS,
            )
        )

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        # asyncio gave the system that same number, as the most that may wait.
        for listener in sockets or []:
            listener.listen(socket.SOMAXCONN)
