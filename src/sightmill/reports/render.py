"""Fill a template. A page extends base.html, and holds its own pictures, so that it can be sent as one file."""

import base64
import io
import re
from collections.abc import Sequence
from itertools import count
from math import ceil
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from PIL import Image

from sightmill.artifacts import written
from sightmill.core import storage
from sightmill.data.pixels import for_each, upright_size
from sightmill.inference.normalise import normalise

# In bytes, for all of a page's pictures and for one. They keep a page under 10 MB.
PAGE_ROOM, _ROOM = 8_000_000, 60_000
# In pixels. A 12-megapixel JPEG decodes at a quarter of its size for 500, and only at a half for 512.
_SIDE, _TINY = 500, 64


def write(path: Path, template: str, **values: object) -> None:
    storage.write_bytes(path, fill(template, **values).encode())


def fill(template: str, **values: object) -> str:
    """With `linked=True`, the page links to the others in a workspace's reports folder."""
    environment = Environment(
        loader=PackageLoader("sightmill.reports"),
        autoescape=select_autoescape(),
        keep_trailing_newline=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        finalize=lambda value: written(value) if isinstance(value, tuple) else value,
    )
    environment.globals.update(linked=False, template=template, next_id=count().__next__)
    environment.filters["written"] = written
    environment.filters["number"] = "{:,}".format
    environment.filters["percent"] = lambda share, digits=1: f"{share:.{digits}%}"
    # For Markdown, in which a name must not become a link, a picture, HTML or another cell.
    environment.filters["text"] = lambda words: re.sub(r"([\\`*\[\]<>|&])", r"\\\1", words)
    return environment.get_template(template).render(values)


def share(pictures: int, room: int = PAGE_ROOM) -> int:
    """The room for each of so many pictures."""
    return min(_ROOM, room // max(1, pictures))


def thumbnail(png: bytes, room: int = _ROOM) -> str:
    """A normalised image as a data address, shrunk to fit in `room` bytes. A tiny one keeps its exact pixels."""
    with Image.open(io.BytesIO(png), formats=["PNG"]) as image:
        if max(image.size) <= _TINY and len(exact := data_address("png", png)) <= room:
            return exact
        side = min(_SIDE, max(image.size))
        while True:
            image.thumbnail((side, side))
            image.save(encoded := io.BytesIO(), "JPEG", quality=75, optimize=True)
            if len(address := data_address("jpeg", encoded.getvalue())) <= room or side <= _TINY // 2:
                return address
            side = int(0.9 * side * (room / len(address)) ** 0.5) or 1


def photo(file: Path, bits: int, room: int = _ROOM) -> str:
    """As `thumbnail`, but from the original, so in its own shape and with detail that the model may not get."""
    return thumbnail(upright(file, bits), room)


def upright(file: Path, bits: int) -> bytes:
    """A PNG in the original's shape, no larger than a page shows."""
    height, width = upright_size(file)
    scale = min(1, _SIDE / max(height, width))
    return normalise(file, ceil(height * scale), ceil(width * scale), bits)


def photos(paths: Sequence[str], images: Path, bits: int, room: int = PAGE_ROOM) -> dict[str, str]:
    """By path. They share the room, so give a path as often as the page shows it."""
    each, distinct = share(len(paths), room), list(dict.fromkeys(paths))
    made = for_each(lambda path: photo(images / path, bits, each), distinct, "Making pictures")
    return {path: address for address, path in zip(made, distinct, strict=True)}


def data_address(kind: str, content: bytes) -> str:
    return f"data:image/{kind};base64,{base64.b64encode(content).decode()}"
