"""Picture why a model answered as it did: where it looked, and which training images are nearest."""

import io
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageOps

from sightmill.artifacts import Card, Explanation, Index, Label, as_given, classes_by_image
from sightmill.inference.normalise import UnreadableImage
from sightmill.reports import render

# The image, its heat map, and the nearest training images.
_PICTURES = 6


@dataclass(frozen=True)
class Neighbour:
    address: str
    path: str
    label: Label
    cosine: float


@dataclass(frozen=True)
class Pictured:
    photo: str
    heat: str
    # Without those that the snapshot no longer has.
    nearest: list[Neighbour]


class Illustrator:
    def __init__(self, card: Card, index: Path, images: Path, cases: int, room: int = render.PAGE_ROOM) -> None:
        """`index` and `images` are the snapshot's. The pictures of so many `cases` share the room."""
        self._images, self._bits, self._room = images, card.image["bits"], render.share(_PICTURES * cases, room)
        self._labels = classes_by_image(card.seen)
        self._paths = found.paths if (found := Index.recall(index)) else {}
        self._made: dict[str, str] = {}

    def __call__(self, file: Path, explanation: Explanation) -> Pictured:
        png = render.upright(file, self._bits)
        pictures = [render.thumbnail(each, self._room) for each in (png, _heated(png, explanation.heat))]
        return Pictured(pictures[0], pictures[1], self._neighbours(explanation.nearest))

    def _neighbours(self, nearest: Mapping[str, float]) -> list[Neighbour]:
        found = []
        for digest, cosine in nearest.items():
            with suppress(KeyError, UnreadableImage):
                if (path := self._paths[digest]) not in self._made:
                    self._made[path] = render.photo(self._images / path, self._bits, self._room)
                found.append(Neighbour(self._made[path], as_given(path), self._labels[digest], cosine))
        return found


def _heated(png: bytes, heat: list[list[int]]) -> bytes:
    """The photo loses its colours, so that none of them is taken for heat."""
    with Image.open(io.BytesIO(png), formats=["PNG"]) as photo:
        grey = ImageOps.colorize(photo.convert("L"), "black", "silver")
    # The root brings out the places that count a little.
    levels = Image.fromarray(np.sqrt(255 * np.array(heat)).astype(np.uint8)).resize(grey.size, Image.Resampling.BICUBIC)
    colours = ImageOps.colorize(levels, "darkred", "yellow", "red")
    Image.composite(colours, grey, levels.point(lambda level: 0.8 * level)).save(heated := io.BytesIO(), "PNG")
    return heated.getvalue()
