"""Take in the requests that carry images, give each its turn, and answer it."""

import asyncio
import json
import logging
import time
import traceback
from collections.abc import AsyncIterator, Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from tempfile import SpooledTemporaryFile
from typing import IO

import anyio.to_thread
from mlflow.protos.databricks_pb2 import INTERNAL_ERROR, TEMPORARILY_UNAVAILABLE
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from sightmill.artifacts import Said, filed_under
from sightmill.core import terminal
from sightmill.core.errors import explain
from sightmill.inference.classifier import Classifier, label_in
from sightmill.serving.champion import Model
from sightmill.serving.decoding import Memory, may_need_more
from sightmill.serving.questions import Question, Reader, Refusal, Upload

MOST_QUEUED = 400
# A body waits on disk, so that slow and waiting clients cost no memory.
MOST_SPOOLED = 2 << 30
_IN_MEMORY = 32 << 10
# A request's images stay in memory while it is answered, so large ones go one at a time, in a queue of their own.
# Parsing takes up to nine times a body's size, so they have the whole memory for it.
_LARGE = 8 << 20
_SMALL_AT_ONCE = 4
# Requests take turns a batch at a time, so that a long one does not hold up a short one. DINOv2-small scores such a
# batch in about 100 MB, which is within one share.
_BATCH_PIXELS = 4 * 224 * 224
_LARGEST_BATCH = 16
_CONFIDENCES = (0.3, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99, 1)
_SECONDS = (0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)

# It is given the version, its answer and the image.
Record = Callable[[int, Said, bytes], None]


class Metrics:
    """What /metrics tells Prometheus. It counts from the server's start."""

    def __init__(self, version: Callable[[], int]) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        Gauge("sightmill_model_version", "The version in service.", registry=registry).set_function(version)
        self._answers = Counter("sightmill_answers", "Images answered.", ["version", "label"], registry=registry)
        self._unfamiliar = Counter(
            "sightmill_unfamiliar", "Answers for images unlike the training images.", ["version"], registry=registry
        )
        self._confidence = Histogram(
            "sightmill_confidence", "Each answer's confidence.", ["version"], buckets=_CONFIDENCES, registry=registry
        )
        self._seconds = Histogram(
            "sightmill_request_seconds", "Time to answer a request.", ["status"], buckets=_SECONDS, registry=registry
        )

    def add_answer(self, version: int, said: Said) -> None:
        for name in filed_under(said.label):
            self._answers.labels(version, name).inc()
        self._unfamiliar.labels(version).inc(said.familiar is False)
        self._confidence.labels(version).observe(said.confidence)

    def add_request(self, status: int, seconds: float) -> None:
        self._seconds.labels(status).observe(seconds)


class Answerer:
    def __init__(self, model: Callable[[], Model], record: Record | None = None) -> None:
        """`model` gives the one in service. A request is answered wholly by one version."""
        self._model, self._record = model, record
        self.metrics = Metrics(lambda: model().version)
        self._memory = Memory()
        self._small, self._large = asyncio.Semaphore(_SMALL_AT_ONCE), asyncio.Semaphore(1)
        self._door, self._scoring = asyncio.Lock(), asyncio.Lock()
        # Always the same thread, since each would keep memory of its own.
        self._scorer = ThreadPoolExecutor(1)
        self.queued = self.spooled = 0

    async def respond(self, request: Request, read: Reader) -> Response:
        """However long it takes, unless the client leaves."""
        started = time.monotonic()
        try:
            async with self._received(request) as (body, size), self._turn(size):
                response = await self._answer(request, read, body, size)
        except Refusal as refusal:
            response = refusal.response
        except ClientDisconnect:
            # Nobody reads it.
            return Response(status_code=400)
        self.metrics.add_request(response.status_code, time.monotonic() - started)
        return response

    @asynccontextmanager
    async def _received(self, request: Request) -> AsyncIterator[tuple[IO[bytes], int]]:
        size = 0
        # One upload begins in each turn of the event loop, so that a burst of them does not hold up a health check.
        async with self._door:
            await asyncio.sleep(0)
        try:
            with SpooledTemporaryFile(_IN_MEMORY) as body:
                async for chunk in request.stream():
                    size, self.spooled = size + len(chunk), self.spooled + len(chunk)
                    if size > _IN_MEMORY and self.spooled > MOST_SPOOLED:
                        raise _busy("The server is holding too many uploads. Try again shortly.")
                    body.write(chunk)
                    # A stalled upload would keep it.
                    del chunk
                body.seek(0)
                yield body, size
        except OSError as error:
            raise _busy(f"The server cannot hold the upload in its temporary folder: {error.strerror}.") from None
        finally:
            self.spooled -= size

    @asynccontextmanager
    async def _turn(self, size: int) -> AsyncIterator[None]:
        if self.queued >= MOST_QUEUED:
            raise _busy(f"The server has {MOST_QUEUED} requests to answer already. Try again shortly.")
        self.queued += 1
        try:
            async with self._large if size > _LARGE else self._small:
                yield
        finally:
            self.queued -= 1

    async def _answer(self, request: Request, read: Reader, body: IO[bytes], size: int) -> Response:
        """A refusal becomes a response here, since its traceback holds the request's images."""
        try:
            await _require_client(request)
            async with self._memory.using(whole=size > _LARGE):
                question = await anyio.to_thread.run_sync(read, body)
            model, rows = self._model(), []
            step = max(1, min(_LARGEST_BATCH, _BATCH_PIXELS // (model.classifier.height * model.classifier.width)))
            for start in range(0, len(question.images), step):
                pngs = await self._decode(model.classifier, question.images[start : start + step])
                async with self._scoring, self._memory.using():
                    rows += await asyncio.wrap_future(self._scorer.submit(_score, model, question, pngs))
                await _require_client(request)
        except Refusal as refusal:
            # It may have come from a thread, and is then in a cycle.
            traceback.clear_frames(refusal.__traceback__)
            return refusal.response
        except ClientDisconnect:
            raise
        except Exception as error:
            logging.exception("Could not answer a request")
            return Refusal(str(explain(error, terminal.log_file())), INTERNAL_ERROR).response
        for (_, said), image in zip(rows, question.images, strict=True):
            self.metrics.add_answer(model.version, said)
            if self._record:
                self._record(model.version, said, image.file)
        return Response(f'{{"predictions": [{", ".join(text for text, _ in rows)}]}}', media_type="application/json")

    async def _decode(self, classifier: Classifier, images: Sequence[Upload]) -> list[bytes]:
        """Side by side, with a share of the memory each. One for which that is too little then has it whole."""
        tries = await asyncio.gather(*(self._memory.decode(classifier, image.file) for image in images))
        pngs = []
        for image, pixels in zip(images, tries, strict=True):
            if isinstance(pixels, str) and may_need_more(pixels):
                pixels = await self._memory.decode(classifier, image.file, whole=True)
            if isinstance(pixels, str):
                raise Refusal(f"{image.title} cannot be read: {pixels}.")
            pngs.append(pixels)
        return pngs


def _score(model: Model, question: Question, pngs: list[bytes]) -> list[tuple[str, Said]]:
    """Each answer as it is sent, and as it is recorded."""
    rows = []
    for scores in model.classifier.score(pngs):
        row = model.classifier.describe(scores, question.top, question.heat)
        if question.min_confidence is not None:
            row["review"] = row.get("review", False) or row["confidence"] < question.min_confidence
        said = Said(label_in(row), row["confidence"], scores.familiarity, row["familiar"])
        rows.append((json.dumps(row | {"version": model.version}), said))
    return rows


async def _require_client(request: Request) -> None:
    if await request.is_disconnected():
        raise ClientDisconnect


def _busy(message: str) -> Refusal:
    return Refusal(message, TEMPORARILY_UNAVAILABLE)
