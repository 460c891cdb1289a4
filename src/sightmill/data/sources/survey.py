"""A quick look at a dataset, enough to choose a preset."""

import random
import statistics
from dataclasses import dataclass

from sightmill.core import InputError
from sightmill.data.sources.listing import Listing, Unreadable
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
    reasons: dict[str, str] = {}
    tried = 0
    while len(looks) < _LOOKS and tried < len(files):
        # Each round is one pass through an archive, so the rounds grow.
        batch = files[tried : 4 * tried + _LOOKS]
        for file in sorted(batch, key=lambda file: file.content.position):
            try:
                looks.append(normalise.describe(b"".join(file.content.chunks())))
            except (Unreadable, normalise.UnreadableImage) as error:
                reasons[file.path] = str(error)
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
    return Survey(len(files), height, width, any(colours), listing.description() if listing.layout else "")
