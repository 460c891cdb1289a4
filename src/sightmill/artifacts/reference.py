"""The sample of training images that an export compares each new image with, and how it compares them."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import numpy as np
from safetensors.numpy import load_file

from sightmill.artifacts.training import EMBEDDINGS

# What a standard deviation of `fit` counts for, on the scale of a cosine.
_WORTH = 0.05


@dataclass(frozen=True)
class Sample:
    digests: np.ndarray
    embeddings: np.ndarray
    exposures: np.ndarray

    @classmethod
    def read(cls, training: Path) -> Self:
        arrays = load_file(training / EMBEDDINGS)
        digests = np.array([row.tobytes().decode() for row in arrays["digests"]])
        return cls(digests, *(arrays[name].astype(np.float32) for name in ("embeddings", "exposures")))

    def only(self, rows: np.ndarray) -> "Sample":
        return Sample(*(values[rows] for values in vars(self).values()))


class Directions:
    """Rows in 8 bits. In this file, `library` is NumPy, or what stands in for it in an export's graph."""

    def __init__(self, rows: np.ndarray) -> None:
        self._columns = np.round(rows * 127 / np.maximum(np.abs(rows).max(1, keepdims=True), 1e-12)).astype(np.int8).T
        self._lengths = np.maximum(np.linalg.norm(self._columns.astype(np.float32), axis=0), 1)

    def cosines(self, vectors: Any, library: Any = np) -> Any:
        """Of each vector with each row."""
        directions = vectors / library.sqrt(library.sum(vectors * vectors, 1) + 1e-12)[:, None]
        return directions @ library.asarray(self._columns, "float32") / self._lengths


@dataclass(frozen=True)
class Centres:
    """The classes' means, in a space that plays down how the images of one class differ, as in pose or background."""

    mean: np.ndarray
    # In 8 bits, since only the direction of what it gives counts.
    projection: np.ndarray
    known: Directions

    def cosines(self, embeddings: Any, library: Any = np) -> Any:
        return self.known.cosines((embeddings - self.mean) @ library.asarray(self.projection, "float32"), library)


def lead(logits: Any, library: Any = np) -> Any:
    """How strongly the likeliest class stands out. Unlike confidence, it stays high between two known classes."""
    return library.max(logits, 1) - library.mean(logits, 1)


def exposure(pixels: Any, library: Any = np) -> tuple[Any, Any]:
    """The brightness and the contrast of each image, from pixels of 0 to 1. Neither is ever zero."""
    colours = library.mean(pixels, (1, 2))
    variances = library.mean((pixels - colours[:, None, None]) ** 2, (1, 2, 3))
    return library.mean(colours, 1) + 0.002, library.sqrt(variances) + 0.002


def exposure_limit(pixels: Any, dullest: tuple[float, float], least: float, library: Any = np) -> Any:
    """The most familiarity that each image may have. It is under `least` if it is darker or flatter than `dullest`."""
    brightness, contrast = exposure(pixels, library)
    return library.maximum(least - 1 + library.minimum(brightness / dullest[0], contrast / dullest[1]), 0.0)


@dataclass(frozen=True)
class Reference:
    digests: list[str]
    embeddings: Directions
    centres: Centres
    # The least familiarity of a familiar image, and its least brightness and contrast.
    least: float
    dullest: tuple[float, float]
    # An image's fit to the classes: this much of its nearest centre's cosine, this much of its lead, and this constant.
    # That is in standard deviations above the limit.
    fit: tuple[float, float, float]

    def familiarity(self, cosines: Any, embeddings: Any, logits: Any, library: Any = np) -> Any:
        """The cosine of the nearest embedding, or less if the image fits no class. Exposure is left to the caller."""
        nearest = library.max(self.centres.cosines(embeddings, library), 1)
        fit = self.fit[0] * nearest + self.fit[1] * lead(logits, library) + self.fit[2]
        return library.minimum(library.max(cosines, 1), self.least + _WORTH * fit)
