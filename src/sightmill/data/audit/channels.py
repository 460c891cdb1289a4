"""Say when images have a channel that the model does not see."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from sightmill.artifacts import Entry
from sightmill.inference import normalise

_HEADERS_READ = 200


def unused(entries: Sequence[Entry], images: Path) -> Iterator[str]:
    """From a sample of the TIFF files."""
    tiffs = sorted((entry.digest, entry.path) for entry in entries if entry.path.lower().endswith((".tif", ".tiff")))
    if found := next((path for _, path in tiffs[:_HEADERS_READ] if normalise.has_extra_channel(images / path)), None):
        yield (
            f"TIFF files such as {found} have a fourth channel that is not transparency, such as near infrared. "
            "Only their red, green and blue are used."
        )
