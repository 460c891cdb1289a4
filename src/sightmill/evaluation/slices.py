"""Where a model is worse: its accuracy for each value of a manifest's other columns, such as the camera."""

from collections import defaultdict
from collections.abc import Sequence

from sightmill.artifacts import Answer, SliceResult
from sightmill.evaluation import intervals

# For their order, each slice is given this many more images of the usual accuracy, so that a tiny one is not the worst.
_USUAL_IMAGES = 10


def by_slice(answers: Sequence[Answer]) -> dict[tuple[str, str], list[Answer]]:
    """By column and value."""
    found = defaultdict(list)
    for answer in answers:
        for cell in answer.cells:
            found[cell].append(answer)
    return dict(sorted(found.items()))


def score(answers: Sequence[Answer]) -> list[SliceResult]:
    """Worst first."""
    results = [
        SliceResult(*cell, len(own), intervals.score(own, "accuracy"), *intervals.bounds(own, "accuracy"))
        for cell, own in by_slice(answers).items()
    ]
    usual = intervals.score(answers, "accuracy") if results else 0
    return sorted(results, key=lambda row: (row.accuracy - usual) * row.examples / (row.examples + _USUAL_IMAGES))
