"""A quick look at a dataset, enough to choose a preset."""

import random
import statistics
from dataclasses import dataclass

from sightmill.core import InputError
from sightmill.data.sources.listing import Listing, SourceFile, Unreadable
from sightmill.inference import normalise

_LOOKS = 25


@dataclass(frozen=True)
class Survey:
    training_images: int
    # Medians over a few images.
    height: int
    width: int
    colour: bool
    # How the source was read.
    description: str = ""


SAMPLE_SURVEY = Survey(training_images=1797, height=8, width=8, colour=False)


def survey(listing: Listing) -> Survey:
    files = [file for file in listing.files if file.split in (None, "train")]
    random.Random(0).shuffle(files)
    looks: list[tuple[int, int, bool]] = []
    tried = 0
    while len(looks) < _LOOKS and tried < len(files):
        # Each round is one pass through an archive, so the rounds grow.
        batch = files[tried : 4 * tried + _LOOKS]
        looks += filter(None, map(_look, sorted(batch, key=lambda file: file.content.position)))
        tried += len(batch)
    if not looks:
        raise InputError(
            f"None of the {len(files):,} training files, such as {files[0].path}, is an image that can be "
            "read. Check that this is the right folder."
        )
    heights, widths, colours = zip(*looks, strict=True)
    height, width = statistics.median_low(heights), statistics.median_low(widths)
    return Survey(len(files), height, width, any(colours), listing.description() if listing.layout else "")


def _look(file: SourceFile) -> tuple[int, int, bool] | None:
    try:
        return normalise.describe(b"".join(file.content.chunks()))
    except (Unreadable, normalise.UnreadableImage):
        return None
