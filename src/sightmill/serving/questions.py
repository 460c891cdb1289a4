"""What a request asks, why it may be refused, and how one to /predict is read."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from math import inf
from typing import IO

from mlflow.exceptions import MlflowException
from mlflow.protos.databricks_pb2 import BAD_REQUEST, INVALID_PARAMETER_VALUE
from starlette.datastructures import Headers, QueryParams
from starlette.formparsers import MultiPartException, MultiPartParser
from starlette.requests import Request
from starlette.responses import Response

MOST_BYTES = 64 << 20
MOST_IMAGES = 1000
_LONGEST_NAME = 255
_PARAMETERS = ("min_confidence", "top", "heat")
_HOW = "Send an image as the body (curl --data-binary @photo.jpg), or as a form's files (curl -F image=@photo.jpg)."


@dataclass(frozen=True)
class Upload:
    # What an error calls it.
    title: str
    file: bytes


@dataclass(frozen=True)
class Question:
    images: Sequence[Upload]
    min_confidence: float | None = None
    top: int | None = None
    heat: bool = False


# It is called in a thread, with the whole body.
Reader = Callable[[IO[bytes]], Question]


class Refusal(Exception):
    """The message gives the cause. The answer has the shape that MLflow's scoring server gives it."""

    def __init__(self, message: str, code: int = INVALID_PARAMETER_VALUE) -> None:
        error = MlflowException(message, code)
        status = error.get_http_status_code()
        headers = {"Retry-After": "5"} if status == 503 else None
        self.response = Response(error.serialize_as_json(), status, headers, "application/json")


class Malformed(Refusal):
    def __init__(self, message: str) -> None:
        super().__init__(message, BAD_REQUEST)


def title(position: int, name: str | None) -> str:
    return f"Image {position}" if name is None else f"Image {position} ({name[:_LONGEST_NAME]})"


def require_few(count: int) -> None:
    if count > MOST_IMAGES:
        raise Refusal(f"A request may hold {MOST_IMAGES:,} images at most.")


def reader(request: Request) -> Reader:
    """For one image as the body, or several as a multipart form."""
    query = request.query_params
    if unknown := query.keys() - set(_PARAMETERS):
        raise Refusal(f"There is no parameter {min(unknown)[:80]}. The parameters are min_confidence, top and heat.")
    least = _number(query, "min_confidence", float, 0, 1, "a number from 0 to 1 (0.9 is 90%)")
    top = _number(query, "top", int, 1, inf, "a whole number above 0")
    heat = bool(_number(query, "heat", int, 0, 1, "0 or 1"))

    def read(body: IO[bytes]) -> Question:
        if request.headers.get("content-type", "").lower().startswith("multipart/form-data"):
            images = asyncio.run(_form(request.headers, body))
        else:
            images = [Upload(title(0, None), file)] if (file := body.read()) else []
        if not images:
            raise Refusal(f"The request is empty. {_HOW}")
        return Question(images, least, int(top) if top else None, heat)

    return read


def _number(query: QueryParams, name: str, kind: type[float], low: float, high: float, wanted: str) -> float | None:
    if name not in query:
        return None
    with suppress(ValueError):
        if low <= (value := kind(query[name])) <= high:
            return value
    raise Refusal(f"{name} must be {wanted}.")


class _Parser(MultiPartParser):
    """Starlette's own takes a form that has been cut short for one with fewer files."""

    # The request has its turn, so its memory is allowed for.
    spool_max_size = MOST_BYTES
    ended = False

    def on_end(self) -> None:
        self.ended = True

    def on_part_end(self) -> None:
        super().on_part_end()
        require_few(len(self.items))


async def _form(headers: Headers, body: IO[bytes]) -> list[Upload]:
    """Each part is an image, whatever its field is called."""

    async def chunks() -> AsyncGenerator[bytes, None]:
        while chunk := body.read(1 << 20):
            yield chunk

    parser = _Parser(headers, chunks(), max_files=inf, max_fields=inf, max_part_size=MOST_BYTES)
    try:
        form = await parser.parse()
    except MultiPartException as error:
        raise Malformed(f"The form cannot be read: {error.message}") from None
    if not parser.ended:
        raise Malformed("The form has lost its end.")
    images = []
    for position, (field, part) in enumerate(form.multi_items()):
        if field in _PARAMETERS:
            raise Refusal(f"Put {field} in the address, as in /predict?top=3, and not in the form.")
        if isinstance(part, str):
            # Starlette reads a part with no file name as text, and as Latin-1 where it is not UTF-8, as no photo is.
            images.append(Upload(title(position, field), part.encode("latin-1", "replace")))
        else:
            with part.file:
                images.append(Upload(title(position, part.filename or None), part.file.read()))
    return images
