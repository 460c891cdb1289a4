"""A quick look at a few of a source's images, where their names cannot settle what they are."""

import io
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import NamedTuple

import numpy as np
from PIL import Image

from sightmill.data.files import downloads
from sightmill.data.files.content import Content
from sightmill.inference import normalise

SIDE = 64


class Glance(NamedTuple):
    size: tuple[int, int]
    # Single pixels on a grid, so that no new values are made.
    grey: np.ndarray


def at(files: Mapping[str, Content], paths: Iterable[str]) -> dict[str, Glance]:
    """In one pass through an archive. A file that cannot be read is left out here, and reported later."""
    found, wanted = {}, sorted(files.keys() & set(paths), key=lambda path: files[path].position)
    downloads.fetch(files[path] for path in wanted)
    for path in wanted:
        with suppress(Exception):
            image = Image.open(io.BytesIO(b"".join(files[path].chunks())), formats=normalise.FORMATS)
            size, _ = image.size, image.draft("L", (4 * SIDE, 4 * SIDE))
            found[path] = Glance(size, np.asarray(image.resize((SIDE, SIDE), Image.Resampling.NEAREST).convert("F")))
    return found
