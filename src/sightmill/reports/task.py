"""What each task means to a version's report: how its mistakes are charted and grouped."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence

from matplotlib.figure import Figure

from sightmill.artifacts import Answer, History, Results, Task, classes_in
from sightmill.reports import plots

# Past this many classes, a confusion matrix shows those with the most mistakes.
_MOST_CLASSES = 100
# The two halves of a heading.
Kind = tuple[str, str]


class OneLabel:
    template = "report_one_label.html"
    # Of predictions.csv, after the path.
    columns: Sequence[str] = ("label", "predicted", "confidence")
    # For an exported folder's README.
    answer = "label"
    confidence = "Calibrated, with a temperature of {card.temperature:.2f} that is part of the model"

    def scores(self, tags: Mapping[str, str]) -> str:
        """From a version's tags."""
        accuracy, balanced = (float(tags[name]) for name in ("accuracy", "balanced_accuracy"))
        return f"Accuracy {accuracy:.1%} and balanced accuracy {balanced:.1%}"

    def margins(self, history: History) -> str:
        """Where the suspects' margins come from."""
        return "folds" if history.cross_validation else "epochs"

    def matrix_classes(self, answers: Sequence[Answer], order: Sequence[str] = ()) -> list[str]:
        """In name order. Grades are in their own, and all there, so that a cell's place shows its distance."""
        if order:
            return list(order)
        mistakes = Counter({str(name): 0 for a in answers for name in (a.label, a.predicted) if name})
        mistakes.update(str(name) for a in answers if not a.right for name in (a.label, a.predicted) if name)
        return sorted(name for name, _ in mistakes.most_common(_MOST_CLASSES))

    def charts(self, results: Results, history: History) -> dict[str, Figure]:
        matrix = plots.confusion(results.answers, results.matrix_classes)
        return plots.of_a_classifier(results.answers, history) | {"confusion": matrix}

    def kinds(self, mistake: Answer) -> list[Kind]:
        return [(str(mistake.label), str(mistake.predicted))]

    def by_kind(self, mistakes: Sequence[Answer], order: Sequence[str] = ()) -> list[tuple[Kind, list[Answer]]]:
        """The furthest first, and of those the commonest."""
        found = defaultdict(list)
        for mistake in mistakes:
            for kind in self.kinds(mistake):
                found[kind].append(mistake)
        return sorted(found.items(), key=lambda pair: (-pair[1][0].distance(order), -len(pair[1])))


class SeveralLabels(OneLabel):
    template = "report_several_labels.html"
    answer = "labels"
    confidence = "The probability that the whole set of labels is right. Each class's calibration is part of the model"

    def scores(self, tags: Mapping[str, str]) -> str:
        precision, accuracy = (float(tags[name]) for name in ("mean_average_precision", "accuracy"))
        return f"Mean average precision {precision:.1%}, and every label right for {accuracy:.1%},"

    def matrix_classes(self, answers: Sequence[Answer], order: Sequence[str] = ()) -> list[str]:
        """A class that is missed is not mistaken for any one other, so there is no matrix."""
        return []

    def charts(self, results: Results, history: History) -> dict[str, Figure]:
        curves = plots.precision_recall(results.answers)
        return plots.of_a_classifier(results.answers, history) | {"precision_recall": curves}

    def kinds(self, mistake: Answer) -> list[Kind]:
        label, predicted = set(classes_in(mistake.label)), set(classes_in(mistake.predicted)) - {""}
        return [(name, "missed" if name in label else "given wrongly") for name in sorted(label ^ predicted)]


class GoodOnly(OneLabel):
    template = "report_good_only.html"
    columns = (*OneLabel.columns, "anomaly_score")
    answer = "label, anomaly score"
    confidence = "Not a probability, since no defect was learned from: it says how far the score is from the threshold"

    def scores(self, tags: Mapping[str, str]) -> str:
        recall = f"{float(tags['recall']):.1%}" if "recall" in tags else "unknown, with no defect to test on,"
        return f"False alarms {float(tags['false_alarms']):.1%} and recall {recall}"

    def margins(self, history: History) -> str:
        return "bank"

    def charts(self, results: Results, history: History) -> dict[str, Figure]:
        return {"anomaly_scores": plots.anomaly_scores(results.answers)}


def of(task: Task) -> OneLabel:
    return {Task.ONE_LABEL: OneLabel, Task.SEVERAL_LABELS: SeveralLabels, Task.GOOD_ONLY: GoodOnly}[task]()
