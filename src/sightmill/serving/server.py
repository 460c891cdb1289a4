"""The routes: the page, /predict and /metrics, and those of MLflow's scoring server, which answer as it does."""

import socket
from collections.abc import Callable, Sequence
from importlib.resources import files

import mlflow
from prometheus_client.exposition import choose_encoder
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse, JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from sightmill.core.guard import guarded
from sightmill.core.login import Login, required
from sightmill.core.ports import LOOPBACK
from sightmill.serving import connections, invocations, questions
from sightmill.serving.answers import Answerer, Record
from sightmill.serving.champion import Model
from sightmill.serving.questions import MOST_BYTES, Refusal

_HEALTH = ("/ping", "/health")
_REFUSAL = "This server does not answer other sites' pages, or under other names. To allow one, start it with --origin."


def serve(
    model: Callable[[], Model],
    listener: socket.socket,
    record: Record | None,
    origins: Sequence[str],
    login: Login | None,
) -> None:
    """Until SIGINT or SIGTERM. Requests that are under way are finished first."""
    app = application(Answerer(model, record), listener.getsockname()[0], origins, login)
    connections.Server(app).run([listener])


def application(
    answerer: Answerer, address: str = LOOPBACK, origins: Sequence[str] = (), login: Login | None = None
) -> ASGIApp:
    async def invoke(request: Request) -> Response:
        read = invocations.reader(request.headers.get("content-type", ""))
        return read if isinstance(read, Response) else await answerer.respond(request, read)

    async def predict(request: Request) -> Response:
        return await answerer.respond(request, questions.reader(request))

    async def metrics(request: Request) -> Response:
        encode, kind = choose_encoder(request.headers.get("accept", ""))
        return Response(encode(answerer.metrics.registry), headers={"Content-Type": kind})

    app = Starlette(
        routes=[
            Route("/", _page),
            Route("/predict", predict, methods=["POST"]),
            Route("/invocations", invoke, methods=["POST"]),
            Route("/metrics", metrics),
            *(Route(path, _ping) for path in _HEALTH),
            Route("/version", _version),
        ],
        max_body_size=MOST_BYTES,
        exception_handlers={Refusal: _refuse, HTTPException: _refuse},
    )
    return guarded(required(app, login, _HEALTH) if login else app, origins, _REFUSAL, address)


async def _page(_: Request) -> Response:
    return HTMLResponse(files("sightmill.serving").joinpath("drop.html").read_bytes())


async def _ping(_: Request) -> Response:
    return Response("\n", media_type="application/json")


async def _version(_: Request) -> Response:
    return Response(mlflow.__version__, media_type="application/json")


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"detail": error.detail}, error.status_code, error.headers)
    assert isinstance(error, Refusal)
    return error.response
