"""Read a request to /predict: one image as the body, or several as a multipart form."""

from collections.abc import Callable
from functools import partial
from typing import BinaryIO

from python_multipart import MultipartParser
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import parse_options_header
from starlette.datastructures import QueryParams

from sightmill.serving.answers import Question, Upload, require_few, title
from sightmill.serving.refusals import Malformed, Refusal

_HOW = "Send an image as the body (curl --data-binary @photo.jpg), or as a form's files (curl -F image=@photo.jpg)."


def reader(content_type: str, query: QueryParams) -> Callable[[BinaryIO], Question]:
    if unknown := query.keys() - {"min_confidence", "top"}:
        raise Refusal(f"There is no parameter {min(unknown)[:80]}. The parameters are min_confidence and top.")
    least = _number(query, "min_confidence", float, 0, 1, "a number from 0 to 1 (0.9 is 90%)")
    top = _number(query, "top", int, 1, float("inf"), "a whole number above 0")
    kind, options = parse_options_header(content_type)
    read = partial(_form, options.get(b"boundary")) if kind.lower() == b"multipart/form-data" else _body
    return lambda body: Question(read(body), least, int(top) if top else None)


def _number(query: QueryParams, name: str, kind: type[float], low: float, high: float, wanted: str) -> float | None:
    if name not in query:
        return None
    try:
        if low <= (value := kind(query[name])) <= high:
            return value
    except ValueError:
        pass
    raise Refusal(f"{name} must be {wanted}.")


def _body(body: BinaryIO) -> list[Upload]:
    if not (file := body.read()):
        raise Refusal(f"The request is empty. {_HOW}")
    return [Upload(title(0, None), file)]


def _form(boundary: bytes | None, body: BinaryIO) -> list[Upload]:
    """Each part is an image, whatever its field is called."""
    if not boundary:
        raise Malformed("The form's content type has no boundary.")
    uploads: list[Upload] = []
    headers, content, ended = bytearray(), bytearray(), []

    def end_part() -> None:
        _, options = parse_options_header(
            next((h for h in bytes(headers).split(b"\n") if b"form-data" in h.lower()), b"")
        )
        if (field := options.get(b"name")) in (b"min_confidence", b"top"):
            raise Refusal(f"Put {field.decode()} in the address, as in /predict?top=3, and not in the form.")
        name = options.get(b"filename", field)
        uploads.append(Upload(title(len(uploads), name.decode(errors="replace") if name else None), bytes(content)))
        require_few(len(uploads))
        headers.clear()
        content.clear()

    try:
        MultipartParser(
            boundary,
            {
                "on_header_value": lambda data, start, end: headers.extend(data[start:end]),
                "on_header_end": lambda: headers.extend(b"\n"),
                "on_part_data": lambda data, start, end: content.extend(data[start:end]),
                "on_part_end": end_part,
                "on_end": lambda: ended.append(True),
            },
        ).write(body.read())
    except FormParserError as error:
        raise Malformed(f"The form cannot be read: {error}.") from None
    if not ended:
        raise Malformed("The form has lost its end.")
    if not uploads:
        raise Refusal(f"The form is empty. {_HOW}")
    return uploads
