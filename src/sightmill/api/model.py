"""A model in the caller's process, which takes whatever holds an image in Python."""

import io
import logging
import os
import threading
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import IO

import numpy as np
from PIL import ExifTags, Image

from sightmill.core import InputError, processes
from sightmill.exporting import loading

ImageLike = str | os.PathLike[str] | bytes | bytearray | memoryview | IO[bytes] | Image.Image | np.ndarray

_LOADING = threading.Lock()
_LIBRARIES = r"(tensorflow|keras|google|numpy|onnxruntime|ai_edge_litert|PIL|pydicom)\b"
# How the names begin of the variables that TensorFlow sets.
_TENSORFLOWS = ("TF2_", "TPU_", "KMP_")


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
    # Whether a person should check it. None from a model that was exported without export.max_error.
    review: bool | None = None
    # From a model of good images alone. Above 1, the label is "anomaly".
    anomaly_score: float | None = None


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
                yield as_file(image, titles[-1], self._classifier.image.get("bits", 16))

        predictions = []
        for position, answer in enumerate(self._classifier.answers(files())):
            if isinstance(answer, str):
                raise InputError(f"{titles[position]} cannot be read: {answer}.")
            predictions.append(Prediction(**self._classifier.describe(answer)))
        return predictions


@contextmanager
def _undisturbed() -> Iterator[None]:
    """TensorFlow reads its settings from the environment as it starts, and changes that, and the root logger.

    Other threads may be running, so only what loading changes is taken back, and only libraries' warnings are ignored.
    """
    with _LOADING:
        root, variables, filters = logging.getLogger(), dict(os.environ), list(warnings.filters)
        handlers, level, settings = list(root.handlers), root.level, {"TF_CPP_MIN_LOG_LEVEL": "3"} | processes.DEFAULTS
        os.environ.update({name: value for name, value in settings.items() if name not in variables})
        warnings.filterwarnings("ignore", module=_LIBRARIES)
        try:
            yield
        finally:
            warnings.filters[:] = [entry for entry in warnings.filters if entry in filters]  # type: ignore[index]
            root.handlers[:] = handlers
            root.setLevel(level)
            for name in [name for name in os.environ if name in settings or name.startswith(_TENSORFLOWS)]:
                if name in variables:
                    os.environ[name] = variables[name]
                else:
                    del os.environ[name]


def as_file(image: ImageLike, title: str, bits: int = 16) -> Path | bytes:
    """So that every kind of image goes the same way from here."""
    if isinstance(image, str | os.PathLike):
        return Path(os.path.expanduser(image))  # noqa: PTH111, since Path's own raises for an unknown user.
    if isinstance(image, bytes | bytearray | memoryview):
        return bytes(image)
    if isinstance(image, io.IOBase) and isinstance(content := image.read(), bytes):
        return content
    if isinstance(image, np.ndarray):
        return _encoded(_on_scale(_from_array(image, title), title, bits))
    if not isinstance(image, Image.Image):
        raise InputError(
            f"{title} is of the type {type(image).__name__}. Give a path, a file's bytes, a PIL image or an array."
        )
    try:
        return _original(image) or _encoded(_on_scale(image, title, bits))
    except InputError:
        raise
    # Pillow reports a closed or damaged file with many kinds of exception.
    except Exception as error:
        raise InputError(f"{title} cannot be read: {error or 'its file is closed'}.") from None


def _on_scale(image: Image.Image, title: str, bits: int) -> Image.Image:
    """Pixels in memory do not say what their range is. Some that would be read as nearly black are on another."""
    if image.mode in ("1", "P", "CMYK"):
        return image
    is_deep, values = image.mode.startswith("I"), np.asarray(image)
    peak = (values[..., :3] if image.mode == "RGBA" else values).max() * (255 if image.mode == "F" else 1)
    if 0 < peak <= (max(255 * (bits > 8), 1 << bits - 4) if is_deep else 1):
        white = (1 << bits) - 1 if is_deep else 255
        raise InputError(
            f"{title} would be read as nearly black: its brightest value is {peak:g}, and white is {white:,}. "
            "Scale it to uint8 from 0 to 255, or give its file."
        )
    return image


def _original(image: Image.Image) -> bytes | None:
    """The file of an image that is as it was opened. Pillow's own decoding loses 16-bit colour, among other things."""
    file = getattr(image, "fp", None)
    if file and getattr(image, "tile", None) and not image.tell() and not getattr(image, "decoderconfig", ()):
        position = file.tell()
        file.seek(0)
        content = file.read()
        file.seek(position)
        return content
    if not (name := getattr(image, "filename", None)) or not (path := Path(os.fsdecode(name))).is_file():
        return None
    with Image.open(path) as again:
        same = again.convert("RGBA").tobytes() == image.convert("RGBA").tobytes() and again.size == image.size
        return path.read_bytes() if same and again.tobytes() == image.tobytes() else None


def _from_array(array: np.ndarray, title: str) -> Image.Image:
    if array.ndim == 3 and array.shape[2] == 1:
        array = array[..., 0]
    if not array.size or not (array.ndim == 2 or (array.ndim == 3 and array.shape[2] in (3, 4))):
        raise InputError(
            f"{title} has the shape {array.shape}. It must be height x width, or that x 3 (RGB) or 4 (RGBA)."
        )
    if array.dtype == np.uint16 and array.ndim == 2:
        return Image.fromarray(array)
    kind, top = array.dtype.kind, 1 if array.dtype.kind in "fb" else 255
    if kind not in "fbiu" or array.dtype == np.uint16 or not 0 <= array.min() <= array.max() <= top:
        raise InputError(
            f"{title} is an array of {array.dtype} that Sightmill cannot take for pixels. Give uint8, floats from 0 "
            "to 1, or uint16 with one channel."
        )
    return Image.fromarray(array if array.dtype == np.uint8 else (array * (255 / top)).round().astype(np.uint8))


def _encoded(image: Image.Image) -> bytes:
    """With its orientation, colour profile and transparency."""
    file = io.BytesIO()
    if image.mode in ("CMYK", "F", "I"):
        image.save(file, "TIFF", compression=None, exif=_orientation(image), icc_profile=image.info.get("icc_profile"))
    else:
        plain = image.mode in ("1", "L", "LA", "P", "RGB", "RGBA", "I;16", "I;16B")
        (image if plain else image.convert("RGBA")).save(file, "PNG", compress_level=0, exif=_orientation(image))
    return file.getvalue()


def _orientation(image: Image.Image) -> Image.Exif:
    image.load()
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = image.getexif().get(ExifTags.Base.Orientation, 1)
    return exif
