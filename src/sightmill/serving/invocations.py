"""Read the request formats of MLflow's scoring server.

MLflow's own parser is not used. It pads every image to the length of the longest, at four bytes a character, and
it quotes the whole request in its errors.
"""

import base64
import io
import json
from typing import IO, Any

import pandas as pd
from starlette.responses import JSONResponse, PlainTextResponse, Response

from sightmill.serving.questions import MOST_IMAGES, Malformed, Question, Reader, Refusal, Upload, require_few, title

_FORMS = ("inputs", "instances", "dataframe_records", "dataframe_split")
# A parsed value takes twenty times the memory of its text, and nothing else runs while it is parsed.
_MOST_VALUES = 200 * MOST_IMAGES
_NO_IMAGES = "The request has no `image` column. It holds the images, as base64 text."

# An image and its name, as they were sent.
_Pair = tuple[Any, Any]


def reader(content_type: str) -> Reader | Response:
    """Or the refusal of that type, in the shape that MLflow gives it."""
    kind, *options = (part.strip() for part in content_type.lower().split(";"))
    readers = {"application/json": _read_json, "text/csv": _read_csv}
    if kind not in readers:
        return JSONResponse({"message": f"Send Content-Type {' or '.join(readers)}."}, 415)
    if set(options) - {"", "charset=utf-8", 'charset="utf-8"'}:
        message = "The scoring server only supports UTF-8, and no content type parameter but charset"
        return PlainTextResponse(message, 415)
    return readers[kind]


def _read_json(body: IO[bytes]) -> Question:
    try:
        request = json.loads(_text(body))
    except RecursionError:
        raise Malformed("The JSON is nested too deeply.") from None
    except ValueError as error:
        raise Malformed(f"The request is not valid JSON: {error}.") from None
    forms = [form for form in _FORMS if form in request] if isinstance(request, dict) else []
    if len(forms) != 1:
        raise Malformed(f"The request must be a JSON object with exactly one of {', '.join(_FORMS)}.")
    least = _min_confidence(request.get("params"))
    return Question(_uploads((_split if forms == ["dataframe_split"] else _pairs)(request[forms[0]])), least)


def _read_csv(body: IO[bytes]) -> Question:
    try:
        table = pd.read_csv(
            io.BytesIO(_text(body)), dtype=object, nrows=MOST_IMAGES + 1, usecols=lambda name: name in ("image", "name")
        )
    except ValueError as error:
        raise Malformed(f"The request is not valid CSV: {str(error).strip()[:200]}.") from None
    return Question(_uploads(_pairs(table.where(table.notna(), None).to_dict("list"))))


def _text(body: IO[bytes]) -> bytes:
    text = body.read()
    # Base64 has none of these characters.
    if text.count(b",") > _MOST_VALUES or (text.count(b"]") + text.count(b"}")) > _MOST_VALUES:
        raise Refusal(f"The request has too many values. It may hold {MOST_IMAGES:,} images at most.")
    return text


def _pairs(data: Any) -> list[_Pair]:
    """From columns, rows, one row, or the images alone."""
    if isinstance(data, dict):
        if "image" not in data:
            raise Refusal(_NO_IMAGES)
        images, names = data["image"], data.get("name")
        images = images if isinstance(images, list) else [images]
        names = names if isinstance(names, list) else [names] * len(images)
        if len(names) != len(images):
            raise Malformed("`image` and `name` must be lists of the same length.")
        return list(zip(images, names, strict=True))
    pairs = []
    for row in data if isinstance(data, list) else [data]:
        if isinstance(row, dict) and "image" not in row:
            raise Refusal(_NO_IMAGES)
        if isinstance(row, list) and len(row) == 1:
            [row] = row
        pairs.append((row["image"], row.get("name")) if isinstance(row, dict) else (row, None))
    return pairs


def _split(table: Any) -> list[_Pair]:
    try:
        columns = table.get("columns") or ["image"]
        rows = [dict(zip(columns, row if isinstance(row, list) else [row], strict=True)) for row in table["data"]]
    except (AttributeError, KeyError, TypeError, ValueError):
        raise Malformed("dataframe_split must have `columns`, and `data` with a value for each in every row.") from None
    return _pairs(rows)


def _uploads(pairs: list[_Pair]) -> list[Upload]:
    require_few(len(pairs))
    uploads = []
    for position, (text, name) in enumerate(pairs):
        called = title(position, str(name) if isinstance(name, str | int | float) else None)
        try:
            uploads.append(Upload(called, base64.b64decode(text)))
        except (ValueError, TypeError):
            raise Refusal(f"{called} is not base64 text.") from None
    return uploads


def _min_confidence(params: Any) -> float | None:
    if params is None:
        return None
    if not isinstance(params, dict) or params.keys() - {"min_confidence"}:
        raise Refusal("`params` must be an object, and can hold only min_confidence.")
    least = params.get("min_confidence")
    if least is not None and (type(least) not in (int, float) or not 0 <= least <= 1):
        raise Refusal("params.min_confidence must be a number from 0 to 1 (0.9 is 90%).")
    return least
