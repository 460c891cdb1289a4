"""Normalised images, cached by content, so that each is decoded once."""

import io
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from importlib.metadata import distributions, version
from itertools import chain
from os import SEEK_END
from pathlib import Path
from typing import Any, TypeVar

from PIL import ExifTags, Image

from sightmill.artifacts import Example
from sightmill.core import progress, storage
from sightmill.core.params.schema import ImageParams
from sightmill.data import mapping
from sightmill.inference import normalise

T = TypeVar("T")
# A file, its contents, or the reason that it cannot be read.
Source = Path | bytes | str

_BATCH, _FEWEST_BATCHES = 16, 64
_PNG_END = b"IEND\xaeB`\x82"


class PixelCache:
    def __init__(
        self, cache: Path, image: ImageParams, code_file: Path = Path(normalise.__file__), cluster: str | None = None
    ) -> None:
        """To read what an earlier model would have made, give its copy of the code. `cluster` does the decoding."""
        self.image, self.cluster, code = image, cluster, storage.code_digest(code_file)
        decoders = version("pillow"), version("pi-heif"), [each.version for each in distributions(name="pydicom")]
        self.folder = cache / storage.digest(code, *decoders, image.model_dump())

    def path(self, digest: str) -> Path:
        return self.folder / f"{digest[:2]}/{digest}.png"

    def fill(self, entries: Sequence[Example], images: Path) -> dict[str, str]:
        """Normalise what is not cached yet. Returns the reason for each digest that cannot be read."""
        self.folder.mkdir(parents=True, exist_ok=True)
        # `prune` keeps the folder that was used last.
        self.folder.touch()
        missing = {entry.digest: entry.path for entry in entries if not self.has(entry.digest)}
        work, files = partial(_normalised, self.image.model_dump()), [images / path for path in missing.values()]
        reasons = {}
        for made, digest in zip(for_each(work, files, "Reading images", self.cluster), missing, strict=True):
            if isinstance(made, str):
                reasons[digest] = made
            else:
                storage.write_bytes(self.path(digest), made, durable=False)
        return reasons

    def has(self, digest: str) -> bool:
        """A file that was cut short has lost its last chunk."""
        try:
            with self.path(digest).open("rb") as file:
                file.seek(-len(_PNG_END), SEEK_END)
                return file.read() == _PNG_END
        except OSError:
            return False


def _normalised(image: dict[str, Any], source: Source) -> bytes | str:
    try:
        return source if isinstance(source, str) else normalise.normalise(source, **image)
    except normalise.UnreadableImage as error:
        return str(error)


def upright_size(source: Path | bytes) -> tuple[int, int]:
    """Height and width once it is turned as its EXIF says. Raises `UnreadableImage`."""
    height, width, _ = normalise.describe(source)
    if normalise.format_of(source) == "DICOM":
        return height, width
    file = io.BytesIO(source) if isinstance(source, bytes) else source
    with suppress(SyntaxError, ValueError, TypeError, OSError), Image.open(file, formats=normalise.FORMATS) as image:
        # Pillow already gives a TIFF's size as it is when upright.
        if image.format != "TIFF" and image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8):
            return width, height
    return height, width


def for_each(work: Callable[[Any], T], items: Sequence[Any], activity: str, cluster: str | None = None) -> Iterator[T]:
    """On every core. For a cluster the items are files, and `work` is given each as a `Source`."""
    # A batch costs Dask about as much as decoding a small photo.
    size = _BATCH if cluster else max(1, min(_BATCH, len(items) // _FEWEST_BATCHES))
    batches = mapping.batched(sources(items, cluster), size)
    results = chain.from_iterable(mapping.apply(partial(_each, work), batches, cluster))
    return progress.track(results, activity, len(items))


def _each(work: Callable[[Any], T], batch: list[Any]) -> list[T]:
    return list(map(work, batch))


def sources(files: Iterable[Path], cluster: str | None) -> Iterable[Source]:
    """A cluster is sent their contents. Here a decoder reads only as much of a file as it needs."""
    return map(_contents, files) if cluster else files


def _contents(file: Path) -> bytes | str:
    try:
        # A pipe has no size, and reading it would never end.
        size = file.stat().st_size
        return normalise.TOO_LARGE if size > normalise.MOST_BYTES else file.read_bytes() if size else b""
    except OSError as error:
        return error.strerror or str(error)
