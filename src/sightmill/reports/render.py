"""Fill a template. A page extends base.html, and holds its own pictures, so that it can be sent as one file."""

import base64
import io
import re
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined, select_autoescape
from PIL import Image

from sightmill.core import storage

_SIDE = 128


def write(path: Path, template: str, **values: object) -> None:
    environment = Environment(
        loader=PackageLoader("sightmill.reports"),
        autoescape=select_autoescape(),
        keep_trailing_newline=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["number"] = "{:,}".format
    environment.filters["percent"] = lambda share, digits=1: f"{share:.{digits}%}"
    # For Markdown, in which a name must not become a link, a picture, HTML or another cell.
    environment.filters["text"] = lambda words: re.sub(r"([\\`*\[\]<>|&])", r"\\\1", words)
    storage.write_bytes(path, environment.get_template(template).render(values).encode())


def thumbnail(png: bytes) -> str:
    """A normalised image as a data address. A tiny one keeps its exact pixels."""
    with Image.open(io.BytesIO(png), formats=["PNG"]) as image:
        if max(image.size) <= _SIDE // 2:
            return f"data:image/png;base64,{base64.b64encode(png).decode()}"
        image.thumbnail((_SIDE, _SIDE))
        encoded = io.BytesIO()
        image.save(encoded, "JPEG", quality=80)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
