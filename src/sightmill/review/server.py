"""The routes of the review page."""

import io
import re
import socket
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from typing import Annotated, Any, TypeVar

import uvicorn
from pydantic import Field, TypeAdapter, ValidationError
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route
from starlette.types import ASGIApp

from sightmill.core import Failure, tables
from sightmill.core.errors import explain
from sightmill.core.guard import guarded
from sightmill.decisions.journal import Outdated
from sightmill.inference.normalise import UnreadableImage
from sightmill.review import labels_csv
from sightmill.review.desk import Desk, Item, Pile, SimilarName

T = TypeVar("T")

_FILES = {"/": ("html", "text/html"), "/page.css": ("css", "text/css"), "/page.js": ("js", "text/javascript")}
_POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_HEADERS = {"Content-Security-Policy": _POLICY, "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
_Name = Annotated[str, Field(max_length=200)]
_ANY = TypeAdapter[Any](Any)


@dataclass(frozen=True)
class _Next:
    pile: Pile
    passed: set[str]


@dataclass(frozen=True)
class _Choice:
    item: Item
    label: _Name | tuple[_Name, ...] | None
    insist: bool = False


def serve(desk: Desk, listener: socket.socket) -> None:
    config = uvicorn.Config(application(desk), ws="none", access_log=False, timeout_graceful_shutdown=2)
    uvicorn.Server(config).run([listener])


def application(desk: Desk) -> ASGIApp:
    def picture(request: Request) -> Response:
        render = desk.thumbnail if "small" in request.query_params else desk.picture
        content, kind = render(_digest(request))
        return Response(content, media_type=kind, headers=_HEADERS | {"Cache-Control": "private, max-age=3600"})

    def download(_: Request) -> Response:
        tables.write_rows(text := io.StringIO(), labels_csv.HEADER, labels_csv.rows(desk.workspace))
        headers = _HEADERS | {"Content-Disposition": 'attachment; filename="labels.csv"'}
        return Response(text.getvalue(), media_type="text/csv", headers=headers)

    routes = [
        *(Route(path, _file) for path in _FILES),
        Route("/start", lambda _: _json({"pile": "suspects" if desk.has_conflicts() else "new"})),
        Route("/classes", lambda _: _json(list(desk.classes().items()))),
        Route("/pictures/{digest}", picture),
        Route("/suggestions/{digest}", lambda request: _json(desk.suggest(_digest(request)))),
        Route("/labels.csv", download),
        _post("/next", _Next, lambda asked: desk.next(asked.pile, asked.passed)),
        _post("/decide", _Choice, lambda choice: desk.decide(choice.item, choice.label, choice.insist)),
        _post("/undo", Item, desk.undo),
    ]
    failures = dict.fromkeys((Failure, OSError, UnreadableImage, ValidationError, Exception), _refuse)
    return guarded(Starlette(routes=routes, exception_handlers=dict(failures.items())))


def _post(path: str, kind: type[T], work: Callable[[T], object]) -> Route:
    adapter = TypeAdapter(kind)

    async def answer(request: Request) -> Response:
        return _json(await run_in_threadpool(work, adapter.validate_json(await request.body())))

    return Route(path, answer, methods=["POST"])


def _file(request: Request) -> Response:
    suffix, kind = _FILES[request.url.path]
    return Response(files(__package__).joinpath(f"page.{suffix}").read_bytes(), media_type=kind, headers=_HEADERS)


def _digest(request: Request) -> str:
    if not re.fullmatch("[0-9a-f]{64}", digest := request.path_params["digest"]):
        raise HTTPException(404)
    return digest


def _json(value: object) -> Response:
    return Response(_ANY.dump_json(value), media_type="application/json", headers=_HEADERS)


def _refuse(_: Request, error: Exception) -> Response:
    if isinstance(error, ValidationError):
        return JSONResponse({"message": f"Not saved: {error.errors()[0]['msg']}."}, 400)
    kind = "outdated" if isinstance(error, Outdated) else "similar" if isinstance(error, SimilarName) else None
    status = 409 if kind else 400 if isinstance(error, Failure | UnreadableImage) else 500
    return JSONResponse({"message": str(explain(error)), "kind": kind}, status)
