"""Find a model's own training images among others, even if they were resized or saved again."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from sightmill.artifacts import Example, Label
from sightmill.data.audit import duplicates
from sightmill.data.audit.thumbnails import Thumbnails
from sightmill.data.pixels import PixelCache
from sightmill.data.splits.ties import connected


def copies_of(
    learned: Sequence[Example], images: Path, cache: Path, others: Mapping[str, Label], pixels: PixelCache
) -> set[str]:
    """The digests among `others` that show one of the `learned` pictures.

    `others` are in `pixels`, which is added to. The learned are under `images`, and may be normalised in `cache`.
    """
    cached = cache / pixels.folder.name
    for example in learned:
        own = pixels.path(example.digest)
        if not own.exists() and (made := cached / own.relative_to(pixels.folder)).is_file():
            own.parent.mkdir(parents=True, exist_ok=True)
            own.symlink_to(made.absolute())
    unreadable = pixels.fill(learned, images)
    known = {example.digest: example.label for example in learned if example.digest not in unreadable}
    labels = {**others, **known}
    pictures = connected(duplicates.near_pairs(labels, Thumbnails(labels, pixels)))
    return {digest for digests in pictures if not known.keys().isdisjoint(digests) for digest in digests}
