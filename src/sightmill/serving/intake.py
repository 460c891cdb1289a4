"""Take in requests that carry images, and give each its turn. Every such route goes through `Intake.respond`."""

import asyncio
import json
import logging
import threading
import time
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from tempfile import SpooledTemporaryFile
from typing import BinaryIO, cast

import anyio
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from sightmill.artifacts import Said
from sightmill.core import terminal
from sightmill.core.errors import explain
from sightmill.serving.answers import Answerer, Question
from sightmill.serving.champion import Model
from sightmill.serving.metrics import Metrics
from sightmill.serving.refusals import Busy, Fault, Refusal

MOST_BYTES = 64 << 20
MOST_QUEUED = 400
# A body waits on disk, so that slow and waiting clients cost no memory.
MOST_SPOOLED = 2 << 30
_IN_MEMORY = 32 << 10
# A request's images stay in memory while it is answered, so large ones go one at a time, in a queue of their own.
_LARGE = 8 << 20
_SMALL_AT_ONCE = 4
# The bytes, the text and the parsed values. One emoji makes each of the last two take four bytes a character.
_PARSING_BYTES_PER_BYTE = 9

Reader = Callable[[BinaryIO], Question]
# It is given the version, its answer and the image.
Record = Callable[[int, Said, bytes], None]


class Intake:
    def __init__(self, model: Callable[[], Model], answerer: Answerer, record: Record | None = None) -> None:
        """`model` gives the one in service. A request is answered wholly by one version."""
        self._model, self._answerer, self._record = model, answerer, record
        self.metrics = Metrics(lambda: model().version)
        self._small, self._large = anyio.CapacityLimiter(_SMALL_AT_ONCE), anyio.CapacityLimiter(1)
        self._door = asyncio.Lock()
        self.queued = self.spooled = 0

    async def respond(self, request: Request, read: Reader) -> Response:
        """However long it takes, unless the client leaves. `read` is called in a thread, with the whole body."""
        started = time.monotonic()
        try:
            async with self._received(request) as (body, size), self._queued(request) as gone:
                lane = self._large if size > _LARGE else self._small
                response = await anyio.to_thread.run_sync(self._answer, read, body, size, gone, limiter=lane)
        except Busy as refusal:
            response = refusal.response()
        except ClientDisconnect:
            # Nobody reads it.
            return Response(status_code=400)
        self.metrics.add_request(response.status_code, time.monotonic() - started)
        return response

    @asynccontextmanager
    async def _received(self, request: Request) -> AsyncIterator[tuple[BinaryIO, int]]:
        size = 0
        # One upload begins in each turn of the event loop, so that a burst of them does not hold up a health check.
        async with self._door:
            await asyncio.sleep(0)
        try:
            with SpooledTemporaryFile(_IN_MEMORY) as body:
                async for chunk in request.stream():
                    size, self.spooled = size + len(chunk), self.spooled + len(chunk)
                    if size > _IN_MEMORY and self.spooled > MOST_SPOOLED:
                        raise Busy("The server is holding too many uploads. Try again shortly.")
                    body.write(chunk)
                    # A stalled upload would keep it.
                    del chunk
                body.seek(0)
                yield cast(BinaryIO, body), size
        except OSError as error:
            raise Busy(f"The server cannot hold the upload in its temporary folder: {error.strerror}.") from None
        finally:
            self.spooled -= size

    @asynccontextmanager
    async def _queued(self, request: Request) -> AsyncIterator[threading.Event]:
        """The event is set if the client leaves."""
        if self.queued >= MOST_QUEUED:
            raise Busy(f"The server has {MOST_QUEUED} requests to answer already. Try again shortly.")
        gone = threading.Event()
        # After the body, the only message that can come is the disconnection.
        leaving = asyncio.ensure_future(request.receive())
        leaving.add_done_callback(lambda _: gone.set())
        self.queued += 1
        try:
            yield gone
        finally:
            self.queued -= 1
            leaving.cancel()

    def _answer(self, read: Reader, body: BinaryIO, size: int, gone: threading.Event) -> Response:
        """A refusal becomes a response here, since its traceback holds the request's images."""
        if gone.is_set():
            raise ClientDisconnect
        try:
            with self._answerer.budget.using(_PARSING_BYTES_PER_BYTE * size):
                try:
                    question = read(body)
                except Refusal as refusal:
                    return refusal.response()
            model = self._model()
            answers = self._answerer.answer(model.classifier, question, gone)
            rows = [(json.dumps(row | {"version": model.version}), said) for row, said in answers]
        except Refusal as refusal:
            return refusal.response()
        except Exception as error:
            logging.exception("Could not answer a request")
            return Fault(str(explain(error, terminal.log_file()))).response()
        if gone.is_set():
            raise ClientDisconnect
        for (_, said), image in zip(rows, question.images, strict=True):
            self.metrics.add_answer(model.version, said)
            if self._record:
                self._record(model.version, said, image.file)
        return Response(f'{{"predictions": [{", ".join(text for text, _ in rows)}]}}', media_type="application/json")
