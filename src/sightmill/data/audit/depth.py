"""What the files hold that the model would not see: bits and channels."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path

from sightmill.artifacts import Example, as_given
from sightmill.inference import normalise

HEADERS_READ = 200
_DEEP_IMAGES_READ = 24


def bits_for(peak: int) -> int:
    """Sensors have an even number."""
    return max(8, (peak.bit_length() + 1) // 2 * 2)


def unused_bits(entries: Sequence[Example], images: Path, bits: int) -> tuple[list[str], list[str]]:
    """A warning or an error, from a sample. An image that the suggestion does not fit is skipped, never clipped."""
    sample = sorted(entries, key=lambda entry: entry.digest)[:HEADERS_READ]
    deep = (found[0] for entry in sample if (found := normalise.peaks(images / entry.path)))
    peaks = list(islice(deep, _DEEP_IMAGES_READ))
    if not peaks or (needed := bits_for(max(peaks))) >= bits - 2:
        return [], []
    finding = (
        f"The 16-bit images seem to hold {needed}-bit data (the brightest value in {len(peaks)} of them is "
        f"{max(peaks):,}), so with image.bits={bits} the model sees them nearly black. Add -S image.bits={needed}"
    )
    # Any other number than the default is the user's own choice, or was worked out from more images than these.
    return ([], [f"{finding}, or up to 15 if later images may be brighter."]) if bits == 16 else ([f"{finding}."], [])


def unused_channel(entries: Sequence[Example], images: Path) -> Iterator[str]:
    """From a sample of the TIFF files."""
    tiffs = sorted((entry.digest, entry.path) for entry in entries if entry.path.lower().endswith((".tif", ".tiff")))
    if found := next((path for _, path in tiffs[:HEADERS_READ] if normalise.has_extra_channel(images / path)), None):
        yield (
            f"TIFF files such as {as_given(found)} have a fourth channel that is not transparency, such as near "
            "infrared. Only their red, green and blue are used."
        )
