"""Normalised images, cached by content, so that each is decoded once."""

import io
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from importlib.metadata import distributions, version
from os import SEEK_END, sched_getaffinity
from pathlib import Path
from typing import TypeVar

from PIL import ExifTags, Image

from sightmill.artifacts import Example
from sightmill.core import progress, storage
from sightmill.core.params.schema import ImageParams
from sightmill.inference import normalise

T = TypeVar("T")

_QUEUED = 512
_PNG_END = b"IEND\xaeB`\x82"


class PixelCache:
    def __init__(self, cache: Path, image: ImageParams, code_file: Path = Path(normalise.__file__)) -> None:
        """To read what an earlier model would have made, give its copy of the code."""
        self.image, code = image, storage.code_digest(code_file)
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
        reasons = for_each(lambda digest: self._add(digest, images / missing[digest]), list(missing), "Reading images")
        return {digest: reason for reason, digest in zip(reasons, missing, strict=True) if reason}

    def has(self, digest: str) -> bool:
        """A file that was cut short has lost its last chunk."""
        try:
            with self.path(digest).open("rb") as file:
                file.seek(-len(_PNG_END), SEEK_END)
                return file.read() == _PNG_END
        except OSError:
            return False

    def _add(self, digest: str, source: Path) -> str | None:
        try:
            png = normalise.normalise(source, **self.image.model_dump())
        except normalise.UnreadableImage as error:
            return str(error)
        storage.write_bytes(self.path(digest), png, durable=False)
        return None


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


def for_each(work: Callable[[str], T], digests: Sequence[str], activity: str) -> Iterator[T]:
    """On every core, since Pillow lets other threads run while it decodes. The queue stays short."""
    with ThreadPoolExecutor(len(sched_getaffinity(0))) as pool:
        batches = (pool.map(work, digests[start : start + _QUEUED]) for start in range(0, len(digests), _QUEUED))
        yield from progress.track((result for batch in batches for result in batch), activity, len(digests))
