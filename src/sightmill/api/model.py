"""A model in the caller's process."""

import io
import logging
import os
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from sightmill.api.images import ImageLike, as_file
from sightmill.core import InputError, processes
from sightmill.exporting import loading


@dataclass(frozen=True)
class Prediction:
    """The answer for one image."""

    # With several labels an image, the likeliest of `labels`, or "" if there is none.
    label: str
    # The probability of `label`, or that `labels` is right as a whole.
    confidence: float
    # By class.
    probabilities: dict[str, float]
    # False if it is unlike the training images. None from a model of an earlier release.
    familiar: bool | None = None
    # In alphabetical order. None from a model that gives one label an image.
    labels: list[str] | None = None


class Model:
    """A classifier, as `sightmill.load` returns it.

    Attributes:
        version: The version's number.
        classes: The names of its classes.
    """

    def __init__(self, folder: Path, version: int) -> None:
        with _undisturbed():
            self._classifier = loading.load(folder, version)
        self.version: int = version
        self.classes: list[str] = sorted(self._classifier.classes)

    def __repr__(self) -> str:
        return f"<sightmill.Model, version {self.version}, {len(self.classes)} classes>"

    def predict(self, images: Iterable[ImageLike] | ImageLike) -> list[Prediction]:
        """Classify images, and return a prediction for each, in order. One image alone gives a list of one.

        Args:
            images: Each is a path, a file's bytes, a PIL image, or a NumPy array of height x width x RGB.

        Raises:
            InputError: An image cannot be read. The message gives its position, counting from 0.
        """
        is_one = isinstance(images, str | bytes | bytearray | memoryview | io.IOBase) or not isinstance(
            images, Iterable
        )
        is_one = is_one or (isinstance(images, np.ndarray) and images.ndim != 4)
        given: Iterable[ImageLike] = [images] if is_one else images  # type: ignore[list-item, assignment]
        titles: list[str] = []

        def files() -> Iterator[Path | bytes]:
            for position, image in enumerate(given):
                titles.append(f"Image {position}" + (f" ({image})" if isinstance(image, str | os.PathLike) else ""))
                yield as_file(image, titles[-1])

        predictions = []
        for position, answer in enumerate(self._classifier.answers(files())):
            if isinstance(answer, str):
                raise InputError(f"{titles[position]} cannot be read: {answer}.")
            predictions.append(Prediction(**self._classifier.describe(answer)))
        return predictions


@contextmanager
def _undisturbed() -> Iterator[None]:
    """TensorFlow reads its settings from the environment as it starts, and changes that, and the root logger."""
    root, variables = logging.getLogger(), dict(os.environ)
    handlers, level = list(root.handlers), root.level
    os.environ.update({"TF_CPP_MIN_LOG_LEVEL": "3"} | processes.DEFAULTS | variables)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        root.handlers[:] = handlers
        root.setLevel(level)
        for name in os.environ.keys() - variables.keys():
            del os.environ[name]
        os.environ.update(variables)
