"""The routes. They are those of MLflow's scoring server, and answer as it does."""

import socket
import threading

import mlflow
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from sightmill.web import connections, invocations
from sightmill.web.answers import Answerer
from sightmill.web.champion import Champion
from sightmill.web.intake import MOST_BYTES, Intake
from sightmill.web.refusals import Refusal


def serve(champion: Champion, listener: socket.socket) -> None:
    """Until SIGINT or SIGTERM. Requests that are under way are finished first."""
    stop = threading.Event()
    threading.Thread(target=champion.follow, args=[stop], daemon=True).start()
    try:
        connections.Server(application(Intake(lambda: champion.serving, Answerer()))).run([listener])
    finally:
        stop.set()


def application(intake: Intake) -> Starlette:
    async def invoke(request: Request) -> Response:
        return await intake.respond(request, invocations.reader(request.headers.get("content-type", "")))

    return Starlette(
        routes=[
            Route("/invocations", invoke, methods=["POST"]),
            Route("/ping", _ping),
            Route("/health", _ping),
            Route("/version", _version),
        ],
        middleware=[Middleware(RequestBodyLimitMiddleware, max_body_size=MOST_BYTES)],
        exception_handlers={Refusal: _refuse, HTTPException: _refuse},
    )


async def _ping(_: Request) -> Response:
    return Response("\n", media_type="application/json")


async def _version(_: Request) -> Response:
    return Response(mlflow.__version__, media_type="application/json")


async def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return JSONResponse({"detail": error.detail}, error.status_code, error.headers)
    assert isinstance(error, Refusal)
    return error.response()
