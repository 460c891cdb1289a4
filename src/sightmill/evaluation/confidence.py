"""How far a model's confidence can be trusted."""

from collections import defaultdict
from collections.abc import Sequence
from statistics import fmean

from sightmill.artifacts import Answer, Tally

BINS = 15
_THRESHOLDS = (0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)


def tally(answers: Sequence[Answer]) -> Tally | None:
    if not answers:
        return None
    return Tally(len(answers), fmean(a.right for a in answers), fmean(a.confidence for a in answers))


def bins(answers: Sequence[Answer]) -> list[Tally]:
    """Equal ranges of confidence, without the empty ones."""
    grouped = defaultdict(list)
    for answer in answers:
        grouped[min(BINS - 1, int(answer.confidence * BINS))].append(answer)
    return [found for number in sorted(grouped) if (found := tally(grouped[number]))]


def calibration_error(answers: Sequence[Answer]) -> float:
    """The expected calibration error: the gap between confidence and accuracy, averaged over the bins' images."""
    return sum(part.images * abs(part.accuracy - part.confidence) for part in bins(answers)) / len(answers)


def coverage(answers: Sequence[Answer]) -> dict[float, Tally | None]:
    """The answers that each value of --min-confidence would let through."""
    return {least: tally([a for a in answers if a.confidence >= least]) for least in _THRESHOLDS}
