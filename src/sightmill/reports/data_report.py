"""The data report: the findings with their pictures, and a contact sheet for each class."""

from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from sightmill.artifacts import Example, Index
from sightmill.data import records
from sightmill.data.audit import text
from sightmill.data.audit.review import Review
from sightmill.data.pixels import PixelCache, for_each
from sightmill.reports import render

# These keep the page to about 10 MB.
_PICTURES, _MOST_IN_A_SHEET = 1200, 16


def write(path: Path, review: Review, index: Index, pixels: PixelCache, folders: Sequence[Path]) -> None:
    sample = _sample(review.examples)
    stored = records.fetch({example.digest for example in sample}, *folders)
    sheets = defaultdict(list)
    pictures = for_each(
        lambda digest: render.thumbnail(stored[digest]), [e.digest for e in sample], "Making thumbnails"
    )
    for picture, example in zip(pictures, sample, strict=True):
        sheets[example.label].append((example, picture))
    digests = {entry.path: entry.digest for entry in index.files}
    render.write(
        path,
        "data.html",
        findings=review.findings,
        layout=index.layout,
        sizes=text.sizes(review.findings),
        image=pixels.image,
        sheets=sheets,
        # From the cache, since an image that is left out is in no record.
        address=lambda file: render.thumbnail(pixels.path(digests[file]).read_bytes()),
    )


def _sample(examples: Sequence[Example]) -> list[Example]:
    """In hash order, which is a fair sample, and stays much the same as images are added."""
    classes = defaultdict(list)
    for example in sorted(examples, key=lambda example: example.digest):
        classes[example.label].append(example)
    each = max(1, min(_MOST_IN_A_SHEET, _PICTURES // max(1, len(classes))))
    return [example for label in sorted(classes) for example in classes[label][:each]]
