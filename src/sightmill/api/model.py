"""A model in the caller's process, which takes whatever holds an image in Python."""

import io
import logging
import math
import os
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import cache, cached_property
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypeAlias, TypeVar

import numpy as np

from sightmill.api import frames
from sightmill.api.answers import Prediction, Predictions
from sightmill.api.images import ImageLike, as_file
from sightmill.artifacts import EMBEDDED, SAVED_MODEL
from sightmill.core import InputError, addresses, processes
from sightmill.core.errors import some
from sightmill.data.files import downloads, trees
from sightmill.data.files.buckets import Listings
from sightmill.data.sources.listing import is_notes
from sightmill.exporting import loading

if TYPE_CHECKING:
    from pandas import DataFrame

    Images: TypeAlias = Iterable[ImageLike] | ImageLike | DataFrame

T = TypeVar("T")
Errors = Literal["raise", "keep"] | None
Folder = str | os.PathLike[str]

_LOADING = threading.Lock()
_LIBRARIES = r"(tensorflow|keras|google|numpy|onnxruntime|ai_edge_litert|PIL|pydicom)\b"
# How the names begin of the variables that TensorFlow sets.
_TENSORFLOWS = ("TF2_", "TPU_", "KMP_")
_BATCH = 8


class Model:
    """A classifier, as `sightmill.load` returns it.

    Attributes:
        version: The version's number.
        classes: The names of its classes.
    """

    def __init__(self, folder: Path, version: int) -> None:
        with _undisturbed():
            self._classifier, self._folder = loading.load(folder, version), folder.absolute()
        self.version: int = version
        self.classes: list[str] = sorted(self._classifier.classes)

    def __repr__(self) -> str:
        return f"<sightmill.Model, version {self.version}, {len(self.classes)} classes>"

    def predict(self, images: "Images", folder: Folder = "", *, errors: Errors = None) -> Predictions:
        """Classify images, and return a prediction for each, in order. One image alone gives a list of one.

        Args:
            images: A folder, a DataFrame with a column of paths, or a list. Each item is a path, an address such
                as s3://bucket/photos, a file's bytes, a PIL image, or a NumPy array of height x width x RGB.
            folder: Where relative paths start. It is the current folder by default.
            errors: For an image that cannot be read, "raise", or "keep" a prediction that has only its `error`.
                The default is to keep one for a folder's or a DataFrame's, with a warning, and otherwise to raise.

        Raises:
            InputError: An image cannot be read. The message gives its position, counting from 0.
        """
        answers = [
            Prediction("", math.nan, {}, path=path, error=answer)
            if isinstance(answer, str)
            else Prediction(**self._classifier.describe(answer), path=path)
            for path, answer in self._each(self._classifier.answers, images, folder, errors)
        ]
        return Predictions(answers, self.classes, getattr(images, "index", None) if hasattr(images, "iloc") else None)

    def embed(self, images: "Images", folder: Folder = "", *, errors: Errors = None) -> np.ndarray:
        """The vectors that the model's last layer classifies, a row an image, for clustering or similarity search.

        It takes what `predict` takes, in the same order. An image that is kept though it cannot be read is all NaN.
        """
        run, width = self._embedder

        def vectors(files: Iterator[Path | bytes]) -> Iterator[np.ndarray | str]:
            while pngs := list(map(self._classifier.normalise, islice(files, _BATCH))):
                rows = iter(run(whole) if (whole := [png for png in pngs if isinstance(png, bytes)]) else ())
                yield from (next(rows) if isinstance(png, bytes) else png for png in pngs)

        found = [row for _, row in self._each(vectors, images, folder, errors)]
        blank = np.full(width, np.nan, np.float32)
        return np.array([blank if isinstance(row, str) else row for row in found], np.float32).reshape(-1, width)

    @cached_property
    def _embedder(self) -> tuple[Callable[[list[bytes]], np.ndarray], int]:
        if not (self._folder / SAVED_MODEL).is_dir():
            raise InputError("An ONNX or TensorFlow Lite export gives no embeddings. Load its workspace instead.")
        with _undisturbed():
            import tensorflow as tf

            model = tf.saved_model.load(str(self._folder / SAVED_MODEL))
            try:
                run = model.prune("image:0", f"{EMBEDDED}:0")
            except (KeyError, AttributeError):
                raise InputError(
                    f"Version {self.version} is from an earlier release, and gives no embeddings. "
                    "Make a new version with `sightmill run`."
                ) from None
        # The pruned function does not keep the model's variables alive.
        self._saved_model, blank = model, tf.constant([self._classifier.normalise(loading.blank_image())])
        return lambda pngs: run(tf.constant(pngs)).numpy(), run(blank).shape[-1]

    def _each(
        self, work: Callable[[Iterator[Path | bytes]], Iterator[T | str]], images: Any, folder: Folder, errors: Errors
    ) -> Iterator[tuple[str | None, T | str]]:
        """Each image's path, and what `work` makes of it, or else the reason that it cannot be read."""
        if errors not in ("raise", "keep", None):
            raise InputError(f'`errors` must be "raise" or "keep", and is {errors!r}.')
        paths, titles, refused, unread = list[str | None](), list[str](), dict[int, str](), list[str]()
        keeps: list[bool] = []

        def files() -> Iterator[Path | bytes]:
            for position, (path, image, is_found) in enumerate(_listed(images, folder)):
                paths.append(trees.printable(str(path)) if path else None)
                titles.append(f"Image {position}" + f" ({paths[-1]})" * bool(paths[-1]))
                keeps.append(errors == "keep" or (errors is None and is_found))
                try:
                    yield as_file(image, titles[-1], self._classifier.image.get("bits", 16))
                except InputError as error:
                    if not keeps[-1]:
                        raise
                    refused[position] = str(error)
                    yield b""

        for position, result in enumerate(work(files())):
            if isinstance(result, str):
                if not keeps[position]:
                    others = ' To keep the other answers, pass errors="keep".' * (len(titles) > 1)
                    raise InputError(f"{titles[position]} cannot be read: {result}.{others}")
                result = refused.get(position, result)
                unread.append(f"{paths[position]} ({result})")
            yield paths[position], result
        if unread and errors is None:
            if len(unread) == len(paths):
                raise InputError(f"None of the images can be read, such as {unread[0]}.")
            warnings.warn(f"{len(unread):,} of the images cannot be read: {some(unread)}", stacklevel=4)


def _listed(images: Any, start: Folder) -> Iterator[tuple[Path | None, ImageLike, bool]]:
    """Each image, after its path, and whether it was found in a folder or a DataFrame and not given by itself."""
    with ExitStack() as stack:
        scratch, listings = cache(lambda: stack.enter_context(addresses.scratch())), Listings()

        def locate(given: Folder) -> Path:
            return addresses.locate(given, scratch() if addresses.is_address(given) else Path())

        if frames.is_frame(images):
            yield from _read(frames.images_in(images, locate(start)), True)
            return
        bare = str | bytes | bytearray | memoryview | io.IOBase
        is_one = isinstance(images, bare) or not isinstance(images, Iterable)
        for image in [images] if is_one or (isinstance(images, np.ndarray) and images.ndim != 4) else images:
            if not isinstance(image, str | os.PathLike):
                yield None, image, False
            elif addresses.behind(path := locate(start) / locate(image)) or (path.is_dir() and os.fspath(image)):
                is_found = (files := trees.files_in([path], listings=listings))[0].text != str(path)
                yield from _read([file for file in files if not (is_found and is_notes(file.text))], is_found)
            else:
                yield path, path, False


def _read(files: Sequence[trees.File], is_found: bool) -> Iterator[tuple[Path, ImageLike, bool]]:
    """A download is handed on as bytes, and deleted."""
    for file, path in zip(files, passing := downloads.Passing(files), strict=True):
        image: Path | bytes = path.read_bytes() if file.origin and file.origin.is_here() else path
        passing.let_go(path)
        yield path, image, is_found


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
