"""The champion on MLflow's scoring server, replaced between requests when another is promoted."""

import logging
import socket
import threading
from collections.abc import Awaitable, Callable
from typing import Any

import mlflow
import pandas as pd
import uvicorn
from mlflow.exceptions import MlflowException
from mlflow.pyfunc import scoring_server
from starlette.middleware import Middleware
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response

from sightmill.core import progress
from sightmill.registry import versions
from sightmill.registry.location import CHAMPION
from sightmill.registry.store import Store

MOST_BYTES = 64 << 20
MOST_IMAGES = 1000
_SECONDS_BETWEEN_LOOKS = 2
# MLflow would also read Parquet, with a pyarrow that is not safe on other people's files.
_CONTENT_TYPES = ("application/json", "text/csv")


class _Refusal(MlflowException):
    """The scoring server would put the request's images in front of the cause."""

    def __init__(self, cause: MlflowException) -> None:
        super().__init__(cause.message)
        self.serialize_as_json, self.get_http_status_code = cause.serialize_as_json, cause.get_http_status_code


class Champion:
    """What the scoring server takes for its model. A request is answered wholly by one version."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._serving = self._load()
        self.metadata = self._serving[1].metadata

    @property
    def version(self) -> int:
        return self._serving[0]

    def predict(self, data: Any, params: Any = None) -> pd.DataFrame:
        number, model = self._serving
        table = _table(data)
        try:
            if len(table) > MOST_IMAGES:
                raise MlflowException.invalid_parameter_value(f"A request may hold {MOST_IMAGES:,} images at most.")
            least = _min_confidence(params)
            answers = model.predict(table).assign(version=number)
        except MlflowException as error:
            raise _Refusal(error) from None
        return answers if least is None else answers.assign(review=answers["confidence"] < least)

    def follow(self, stop: threading.Event) -> None:
        complaint = None
        while not stop.wait(_SECONDS_BETWEEN_LOOKS):
            try:
                if self._store.champion() not in (None, self.version):
                    self._serving = self._load()
                    progress.heading(f"Now serving version {self.version}")
                complaint = None
            # Whatever is wrong with the store or the new model, the one in memory still answers.
            except Exception as error:
                if complaint != (complaint := str(error).partition("\n")[0]):
                    logging.exception("Cannot follow the champion")
                    progress.heading(f"Still serving version {self.version}. The champion cannot be read: {complaint}")

    def _load(self) -> tuple[int, mlflow.pyfunc.PyFuncModel]:
        version = self._store.find(CHAMPION)
        with self._store.as_default():
            model = mlflow.pyfunc.load_model(str(self._store.model_folder(version)), suppress_warnings=True)
        # The first answer is slow, and a model that cannot give one must not take over.
        model.predict(versions.example())
        return int(version.version), model


def serve(champion: Champion, listener: socket.socket) -> None:
    """Until SIGINT or SIGTERM. Requests that are under way are finished first."""
    app = scoring_server.init(champion)
    app.middleware("http")(_refuse_other_content)
    # Innermost: MLflow's own middleware would turn its refusal into a 500.
    app.user_middleware.append(Middleware(RequestBodyLimitMiddleware, max_body_size=MOST_BYTES))
    stop = threading.Event()
    threading.Thread(target=champion.follow, args=[stop], daemon=True).start()
    try:
        uvicorn.Server(uvicorn.Config(app, access_log=False, timeout_keep_alive=75)).run([listener])
    finally:
        stop.set()


async def _refuse_other_content(request: Request, call_next: Callable[[Request], Awaitable[Response]]) -> Response:
    # MLflow compares the type letter for letter, though its case means nothing.
    request.scope["headers"] = [(k, v.lower() if k == b"content-type" else v) for k, v in request.scope["headers"]]
    kind = request.headers.get("content-type", "").partition(";")[0].strip()
    if request.method == "POST" and kind not in _CONTENT_TYPES:
        return JSONResponse({"message": f"Send Content-Type {' or '.join(_CONTENT_TYPES)}."}, 415)
    try:
        return await call_next(request)
    except RecursionError:
        return JSONResponse({"message": "The JSON is nested too deeply."}, 400)


def _min_confidence(params: Any) -> float | None:
    if params is None:
        return None
    if not isinstance(params, dict) or params.keys() - {"min_confidence"}:
        raise MlflowException.invalid_parameter_value("`params` must be an object, and can hold only min_confidence.")
    least = params.get("min_confidence")
    if least is not None and (type(least) not in (int, float) or not 0 <= least <= 1):
        raise MlflowException.invalid_parameter_value(
            "params.min_confidence must be a number from 0 to 1 (0.9 is 90%)."
        )
    return least


def _table(data: Any) -> pd.DataFrame:
    """MLflow hands over a table, columns or rows, according to the form of the request."""
    if isinstance(data, dict) and not any(map(pd.api.types.is_list_like, data.values())):
        data = [data]
    table = pd.DataFrame(data)
    return table.rename(columns={0: "image"})
