"""A quick look at a dataset, enough to choose a preset."""

import random
import statistics
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from sightmill.artifacts import Task, as_given
from sightmill.core import InputError, progress
from sightmill.data.audit import depth
from sightmill.data.files import downloads
from sightmill.data.files.content import Unreadable
from sightmill.data.sources.listing import Listing, SourceFile
from sightmill.inference import normalise

_LOOKS = 25
# How many of an unlabelled folder's images a preset expects to get a label.
_LIKELY_LABELLED = 500
_DEEP_IMAGES_READ = 1000


@dataclass(frozen=True)
class Survey:
    training_images: int
    # Medians over a few images.
    height: int
    width: int
    colour: bool
    # How the source was read.
    description: str = ""
    task: Task = Task.ONE_LABEL
    good_label: str | None = None


SAMPLE_SURVEY = Survey(training_images=1797, height=8, width=8, colour=False)


def survey(listing: Listing) -> Survey:
    files = [file for file in listing.samples() if file.split in (None, "train")]
    random.Random(0).shuffle(files)
    looks: list[tuple[int, int, bool]] = []
    reasons: dict[str, str] = {}
    tried = 0
    while len(looks) < _LOOKS and tried < len(files):
        # Each round is one pass through an archive, so the rounds grow.
        batch = files[tried : 4 * tried + _LOOKS]
        downloads.fetch(file.content for file in batch)
        for file in sorted(batch, key=lambda file: file.content.position):
            try:
                looks.append(normalise.describe(b"".join(file.content.chunks())))
            except (Unreadable, normalise.UnreadableImage) as error:
                reasons[as_given(file.path)] = str(error)
        tried += len(batch)
    if not looks:
        reason = statistics.mode(reasons.values())
        path = next(path for path in reasons if reasons[path] == reason)
        # What follows a semicolon is the reason's own remedy.
        raise InputError(
            f"None of the {len(files):,} training files is an image that can be read, such as {path} ({reason})."
            + " Check that this is the right folder." * (";" not in reason)
        )
    heights, widths, colours = zip(*looks, strict=True)
    height, width = statistics.median_low(heights), statistics.median_low(widths)
    description, task = listing.description() if listing.layout else "", Task.of(file.label for file in files)
    count = len(files) if listing.files else min(len(files), _LIKELY_LABELLED)
    return Survey(count, height, width, any(colours), description, task, listing.good_label)


def depth_settings(listing: Listing) -> dict[str, int]:
    """image.bits, if there are 16-bit files that use fewer and do not say so. Only PNG and TIFF files can be such."""
    files = [file for file in listing.samples() if not file.path.lower().endswith((".jpg", ".jpeg", ".bmp", ".webp"))]
    random.Random(0).shuffle(files)
    if not any(_peaks(files[: depth.HEADERS_READ])):
        return {}
    sample = files[:_DEEP_IMAGES_READ]
    bits = depth.bits_for(max(progress.track(_peaks(sample), "Measuring the images' depth", len(sample))))
    return {"image.bits": bits} if bits < 16 else {}


def _peaks(files: Sequence[SourceFile]) -> Iterator[int]:
    downloads.fetch(file.content for file in files)
    for file in sorted(files, key=lambda file: file.content.position):
        peaks = None
        with suppress(Unreadable, normalise.UnreadableImage):
            peaks = normalise.peaks(b"".join(file.content.chunks()))
        yield peaks[0] if peaks else 0
