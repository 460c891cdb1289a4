"""What the files hold that the model would not see: bits and channels."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from sightmill.artifacts import Example
from sightmill.inference import normalise

_HEADERS_READ = 200
_DEEP_IMAGES_READ = 24


def unused_bits(entries: Sequence[Example], images: Path, bits: int) -> Iterator[str]:
    """From a sample. An image that the suggestion does not fit is skipped with that reason, never clipped."""
    sample = sorted(entries, key=lambda entry: entry.digest)[:_HEADERS_READ]
    deep = (found[0] for entry in sample if (found := normalise.peaks(images / entry.path)))
    peaks = list(islice(deep, _DEEP_IMAGES_READ))
    needed = max(8, (max(peaks, default=0).bit_length() + 1) // 2 * 2)
    if peaks and needed < bits:
        yield (
            f"The 16-bit images seem to hold {needed}-bit data (the brightest value in {len(peaks)} of them is "
            f"{max(peaks):,}), so the model sees them very dark. Set image.bits={needed}."
        )


def unused_channel(entries: Sequence[Example], images: Path) -> Iterator[str]:
    """From a sample of the TIFF files."""
    tiffs = sorted((entry.digest, entry.path) for entry in entries if entry.path.lower().endswith((".tif", ".tiff")))
    if found := next((path for _, path in tiffs[:_HEADERS_READ] if normalise.has_extra_channel(images / path)), None):
        yield (
            f"TIFF files such as {found} have a fourth channel that is not transparency, such as near infrared. "
            "Only their red, green and blue are used."
        )
