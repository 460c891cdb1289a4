"""Test metrics from a model's answers, and how far its confidence can be trusted."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from statistics import fmean

from sightmill.artifacts import Answer, ClassResult, LabelResult, Tally, classes_in, count_classes
from sightmill.core.params.schema import Metric
from sightmill.evaluation import alarms, grades, intervals, selective

BINS = 15
_THRESHOLDS = (0.0, 0.5, 0.7, 0.8, 0.9, 0.95, 0.99)


def summarise(answers: Sequence[Answer], metrics: Sequence[Metric], order: Sequence[str] = ()) -> dict[str, float]:
    """If no image has any class, only those that can be told from such images."""
    scores: dict[str, float] = {metric: intervals.score(answers, metric) for metric in measurable(answers, metrics)}
    if any(answer.label for answer in answers):
        scores["macro_f1"] = fmean(result.f1 for result in _named(answers))
    # The confidence of a model of good images alone is no probability, so it has no calibration error.
    if _are_alarms(answers):
        return scores | {"examples": len(answers)} | alarms.scores(answers)
    scores |= {"calibration_error": calibration_error(answers), "examples": len(answers)}
    return scores | selective.scores(answers) | grades.scores(answers, order)


def bounds(answers: Sequence[Answer], metrics: Sequence[Metric]) -> dict[str, tuple[float, float]]:
    """The 95% interval of each score that has one."""
    usual = {str(metric): intervals.bounds(answers, metric) for metric in measurable(answers, metrics)}
    return alarms.bounds(answers) | usual if _are_alarms(answers) else usual


def _are_alarms(answers: Sequence[Answer]) -> bool:
    return any(answer.anomaly_score is not None for answer in answers)


def measurable(answers: Sequence[Answer], metrics: Sequence[Metric]) -> Sequence[Metric]:
    return metrics if any(answer.label for answer in answers) else ["accuracy"] if answers else []


def by_class(answers: Sequence[Answer]) -> Sequence[ClassResult]:
    """Worst first."""
    bounds = {name: intervals.bounds(own, "accuracy") for name, own in intervals.by_label(answers).items()}
    ranked = sorted(_named(answers), key=lambda result: result.f1)
    results = [replace(r, recall_low=bounds[r.name][0], recall_high=bounds[r.name][1]) for r in ranked]
    if not any(answer.probabilities for answer in answers):
        return results
    precisions = intervals.average_precisions(answers)
    return [LabelResult(**vars(result), average_precision=precisions[result.name]) for result in results]


def _named(answers: Sequence[Answer]) -> list[ClassResult]:
    """For each class that is in a label. Answering another is a mistake already, and gives no score of its own."""
    images, said = count_classes(a.label for a in answers), count_classes(a.predicted for a in answers)
    found = Counter(name for a in answers for name in classes_in(a.label) if name in classes_in(a.predicted))
    counts = [(name, images[name], said.get(name, 0), found[name]) for name in sorted(images) if name]
    return [
        ClassResult(name, truly, hits / max(1, given), hits / truly, 2 * hits / (truly + given))
        for name, truly, given, hits in counts
    ]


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
