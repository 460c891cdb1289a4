"""The routes of the review page."""

import io
import re
import socket
from collections.abc import Callable, Sequence
from contextlib import closing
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

from sightmill.artifacts import Task
from sightmill.core import Failure, private, tables
from sightmill.core.errors import explain
from sightmill.core.guard import guarded
from sightmill.core.login import Login, required
from sightmill.core.ports import LOOPBACK
from sightmill.decisions.journal import Outdated
from sightmill.inference.normalise import UnreadableImage
from sightmill.review import labels_csv
from sightmill.review.desk import Choice, Desk, Item, Pile, SimilarName
from sightmill.review.grid import Grid

T = TypeVar("T")

_SCRIPTS = ("page", "shared", "classes", "single", "grid", "decided")
_FILES = {"/": "text/html", "/page.css": "text/css"} | {f"/{name}.js": "text/javascript" for name in _SCRIPTS}
_MOST_TILES, _DECIDED_AT_ONCE = 100, 60
_POLICY = "default-src 'self'; img-src 'self' data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
_HEADERS = {"Content-Security-Policy": _POLICY, "X-Content-Type-Options": "nosniff", "Cache-Control": "no-store"}
_HINT = "Open the link that `sightmill review` gave, or ask whoever started it for one."
_REFUSAL = "This server answers only its own pages, at the address in its login link."
_Name = Annotated[str, Field(max_length=200)]
_ANY = TypeAdapter[Any](Any)


@dataclass(frozen=True)
class _Next:
    pile: Pile
    passed: set[str]


@dataclass(frozen=True)
class _Screen:
    turn: int
    count: Annotated[int, Field(ge=1, le=_MOST_TILES)]
    passed: set[str]


@dataclass(frozen=True)
class _Decided:
    name: str | None
    start: Annotated[int, Field(ge=0)]


@dataclass(frozen=True)
class _Choice(Choice):
    label: _Name | tuple[_Name, ...] | None


@dataclass(frozen=True)
class _Step:
    choices: Annotated[list[_Choice], Field(max_length=_MOST_TILES)]
    insist: bool = False
    page: _Name = ""


@dataclass(frozen=True)
class _Undo:
    items: list[Item]
    page: _Name = ""


def login_for(desk: Desk, has_guests: bool = False) -> Login:
    """It outlasts the server, so that open pages and colleagues' links work after a restart."""
    return Login(private.lasting_secret(desk.workspace.logins / "review"), _HINT, desk.owner, has_guests)


def serve(desk: Desk, listener: socket.socket, login: Login, url: str) -> None:
    with closing(grid := Grid(desk)):
        if desk.first_view() == "grid":
            grid.start()
        app = application(desk, grid, login, listener.getsockname()[0], [url])
        config = uvicorn.Config(app, ws="none", access_log=False, timeout_graceful_shutdown=2)
        uvicorn.Server(config).run([listener])


def application(desk: Desk, grid: Grid, login: Login, address: str = LOOPBACK, origins: Sequence[str] = ()) -> ASGIApp:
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
        Route("/start", lambda _: _json({"view": desk.first_view(), "several": desk.task is Task.SEVERAL_LABELS})),
        Route("/classes", lambda _: _json(list(desk.classes().items()))),
        Route("/pictures/{digest}", picture),
        Route("/suggestions/{digest}", lambda request: _json(desk.suggest(_digest(request)))),
        Route("/labels.csv", download),
        _post("/next", _Next, lambda asked, person: desk.next(asked.pile, asked.passed, person)),
        _post("/status", _Next, lambda asked, _: desk.status(asked.passed)),
        _post("/ending", _Next, lambda asked, person: list(desk.ending(asked.pile, asked.passed, person))),
        _post("/screen", _Screen, lambda asked, person: grid.screen(asked.turn, asked.count, asked.passed, person)),
        _post("/decided", _Decided, lambda asked, _: desk.decided(asked.name, asked.start, _DECIDED_AT_ONCE)),
        _post("/decide", _Step, lambda step, person: desk.decide(step.choices, step.insist, step.page, person)),
        _post("/undo", _Undo, lambda step, person: desk.undo(step.items, step.page, person)),
    ]
    failures = dict.fromkeys((Failure, OSError, UnreadableImage, ValidationError, Exception), _refuse)
    app = Starlette(routes=routes, exception_handlers=dict(failures.items()))
    return guarded(required(app, login), origins, _REFUSAL, address)


def _post(path: str, kind: type[T], work: Callable[[T, str], object]) -> Route:
    adapter = TypeAdapter(kind)

    async def answer(request: Request) -> Response:
        return _json(await run_in_threadpool(work, adapter.validate_json(await request.body()), request.user))

    return Route(path, answer, methods=["POST"])


def _file(request: Request) -> Response:
    content = files(__package__).joinpath("page", request.url.path[1:] or "page.html").read_bytes()
    return Response(content, media_type=_FILES[request.url.path], headers=_HEADERS)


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
